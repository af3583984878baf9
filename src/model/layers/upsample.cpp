#include <cmath>

#include "lockstep/core/text.hpp"
#include "lockstep/ops/interpolate.hpp"
#include "model/layers/layers.hpp"

namespace lockstep::layers {
namespace {

/// Each position of the result has an index among the graph's constants.
constexpr int64_t max_upsampled_size = int64_t{1} << 20;

struct UpsampleOptions {
  std::vector<int64_t> sizes;  ///< One of these two is empty. The other has a value for each axis, or one for all.
  std::vector<double> scale_factors;
  bool bilinear = false;
  bool align_corners = false;
};

UpsampleOptions read_upsample_options(const Section& layer) {
  UpsampleOptions options;
  if (layer.has("size")) {
    options.sizes = layer.integers(
        "size",
        {.help = "the result's height and width, in place of scale_factor", .min = 1, .max = max_upsampled_size});
  }
  if (layer.has("scale_factor")) {
    options.scale_factors =
        layer.numbers("scale_factor", {.help = "what the height and width are multiplied by", .above = 0});
  }
  if (layer.has("size") == layer.has("scale_factor")) {
    layer.reject("scale_factor", "or \"size\" must say how large the result is. Give exactly one.");
  }
  options.bilinear = layer.choice("mode", {.help = "how the new values are found",
                                           .fallback = "nearest",
                                           .choices = {"nearest", "bilinear"}}) == 1;
  options.align_corners =
      layer.flag("align_corners", false, "for bilinear: whether the corner pixels' centres line up");
  if (options.align_corners && !options.bilinear) layer.reject("align_corners", "is for the mode bilinear. Remove it.");
  return options;
}

ops::Resampling resampling_of(const UpsampleOptions& options, const Shape& input, size_t axis) {
  const size_t given = options.sizes.size() + options.scale_factors.size();
  if (given != 1 && given != input.size() - 2) {
    refuse("has {} values for {}, but gets {}\n  Give one, or one for each axis after the channels.", given,
           options.sizes.empty() ? "scale_factor" : "size", to_batch_string(input));
  }
  const size_t index = given == 1 ? 0 : axis - 2;
  if (!options.sizes.empty()) return {.size = options.sizes[index]};
  const double factor = options.scale_factors[index];
  const double size = std::floor(static_cast<double>(input[axis]) * factor);
  if (size < 1 || size > max_upsampled_size) {
    refuse("would turn an axis of {} into one of {}, but makes 1 to {}\n  Change its scale_factor.", input[axis], size,
           max_upsampled_size);
  }
  return {.size = static_cast<int64_t>(size), .scale_factor = factor};
}

}  // namespace

LayerBuilder read_upsample(const Section& layer) {
  const UpsampleOptions options = read_upsample_options(layer);
  return [=](LayerContext& context, ValueId x) {
    const Shape shape = context.graph().shape(x);
    if (options.bilinear) ops::require_image(shape);
    if (shape.size() < 3)
      refuse("needs an input of [batch, channels, height, width], but gets {}", to_batch_string(shape));
    ops::Tensor y = context.tensor(x);
    // The last axis goes first, while there are the fewest rows: its elements are the slowest to move.
    for (size_t axis = shape.size() - 1; axis >= 2; --axis) {
      const ops::Resampling to = resampling_of(options, shape, axis);
      const auto dim = static_cast<int>(axis);
      y = options.bilinear ? interpolate_linear(y, dim, to, options.align_corners) : interpolate_nearest(y, dim, to);
    }
    return y.id();
  };
}

}  // namespace lockstep::layers
