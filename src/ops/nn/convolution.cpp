#include "lockstep/ops/nn/convolution.hpp"

#include <algorithm>

#include "lockstep/core/error.hpp"
#include "lockstep/ops/conv2d.hpp"
#include "lockstep/ops/primitives.hpp"
#include "ops/nn/taps.hpp"

namespace lockstep::ops {
namespace {

/// In a list of sources, it stands for a zero of the padding.
constexpr int32_t in_padding = -1;

Tensor take_or_zero(Tensor x, int dim, std::vector<int32_t> sources) {
  if (std::ranges::count(sources, in_padding) == 0) return take_along(x, dim, sources);
  std::ranges::replace(sources, in_padding, static_cast<int32_t>(x.size(dim)));
  return take_along(pad(x, dim, 0, 1), dim, sources);
}

/// The transpose of `take_or_zero`.
Tensor add_to_sources(Tensor x, int dim, const std::vector<int32_t>& sources, int64_t size) {
  Shape along(x.dim(), 1);
  along[dim] = std::ssize(sources);
  return call(ScatterAdd(dim, size), {x, constant(x.graph(), along, sources)});
}

/// A volume is convolved as a batch of images, one for each position along its depth, whose channels are the planes in
/// that window. These are their sources among [channels, depth], as [positions, channels, taps].
std::vector<int32_t> window_planes(const Sliding& axis, int64_t positions, int64_t channels, int64_t depth) {
  std::vector<int32_t> sources;
  for (int64_t image_channel = 0; image_channel < positions * channels; ++image_channel) {
    for (int64_t tap = 0; tap < axis.size; ++tap) {
      const int64_t plane = axis.source(image_channel / channels, tap);
      const bool is_inside = plane >= 0 && plane < depth;
      sources.push_back(is_inside ? static_cast<int32_t>((image_channel % channels * depth) + plane) : in_padding);
    }
  }
  return sources;
}

/// The sources of all windows among the flattened `sizes`, as [taps, positions].
struct WindowPixels {
  WindowPixels(const Shape& sizes, std::span<const Sliding> axes) {
    Shape counts;
    for (size_t axis = 0; axis < axes.size(); ++axis) {
      counts.push_back(axes[axis].positions(sizes[axis]));
      taps = element_count({taps, axes[axis].size});
    }
    positions = element_count(counts);
    sources.resize(element_count({taps, positions}));
    for (int64_t index = 0; index < std::ssize(sources); ++index) {
      int64_t tap = index / positions;
      int64_t position = index % positions;
      int64_t source = 0;
      int64_t step = 1;
      for (size_t axis = axes.size(); axis-- > 0 && source != in_padding;) {
        const int64_t place = axes[axis].source(position % counts[axis], tap % axes[axis].size);
        source = place >= 0 && place < sizes[axis] ? source + (place * step) : in_padding;
        position /= counts[axis];
        tap /= axes[axis].size;
        step *= sizes[axis];
      }
      sources[index] = static_cast<int32_t>(source);
    }
  }

  int64_t taps = 1;
  int64_t positions = 1;
  std::vector<int32_t> sources;
};

void check_convolution(Tensor x, Tensor weight, std::optional<Tensor> bias, size_t axes, int64_t groups,
                       bool transposed) {
  const auto channels = [&](bool of_input) {
    return of_input == transposed ? weight.size(0) : element_count({weight.size(1), groups});
  };
  if (x.dtype() != DType::f32 || weight.dtype() != DType::f32) refuse("needs floats, but gets {}", to_string(x.type()));
  if (x.shape().size() != axes + 2 || weight.dim() != x.dim() || groups < 1 || weight.numel() == 0 || x.numel() == 0 ||
      weight.size(0) % groups != 0 || x.size(1) != channels(true) ||
      (bias && bias->type() != TensorType{.shape = {channels(false)}})) {
    refuse("has a weight {} in {} groups, which does not fit its input {} or its bias", to_string(weight.shape()),
           groups, to_string(x.shape()));
  }
}

/// The weight of a line or a volume as an image's: the taps along the depth count as channels.
Tensor image_weight(Tensor weight, const Window& window) {
  return reshape(weight, {weight.size(0), -1, window.size[0], window.size[1]});
}

}  // namespace

Tensor convolution(Tensor x, Tensor weight, std::optional<Tensor> bias, std::span<const Sliding> axes, int64_t groups) {
  check_convolution(x, weight, bias, axes.size(), groups, false);
  const Window window = window_of(axes);
  const auto convolve = [&](Tensor images) {
    std::vector inputs{images, image_weight(weight, window)};
    if (bias) inputs.push_back(*bias);
    return call(Conv2d({.window = window, .groups = groups}), inputs);
  };
  if (axes.size() == 1) return squeeze(convolve(unsqueeze(x, 2)), 2);
  if (axes.size() == 2) return convolve(x);

  const int64_t samples = x.size(0);
  const int64_t positions = axes[0].positions(x.size(2));
  const Tensor planes = take_or_zero(reshape(x, {samples, -1, x.size(3), x.size(4)}), 1,
                                     window_planes(axes[0], positions, x.size(1), x.size(2)));
  const Tensor y = convolve(reshape(planes, {samples * positions, -1, x.size(3), x.size(4)}));
  return transpose(reshape(y, {samples, positions, y.size(1), y.size(2), y.size(3)}), 1, 2);
}

Tensor transposed_convolution(Tensor x, Tensor weight, std::optional<Tensor> bias, std::span<const Sliding> axes,
                              int64_t groups, std::span<const int64_t> output_padding) {
  check_convolution(x, weight, bias, axes.size(), groups, true);
  Shape result{x.size(0), weight.size(1) * groups};
  for (size_t axis = 0; axis < axes.size(); ++axis) {
    const Sliding& along = axes[axis];
    const int dim = static_cast<int>(axis) + 2;
    result.push_back(along.source(x.size(dim) - 1, 0) + along.reach() - along.padding + output_padding[axis]);
    if (result.back() < 1) refuse("has a padding that leaves nothing of {}", to_string(x.shape()));
    // The kernels need x to be just as large as the convolution of the result.
    x = pad(x, dim, 0, output_padding[axis] / along.stride);
  }
  const Window window = window_of(axes);
  const auto spread = [&](Tensor images) {
    const Tensor filters = image_weight(weight, window);
    const Shape shape{images.size(0), filters.size(1) * groups, axes.size() > 1 ? result.rbegin()[1] : 1,
                      result.back()};
    return call(Conv2dInputGradient({.window = window, .groups = groups}, shape), {images, filters});
  };
  const auto spread_volumes = [&] {
    const Tensor planes = spread(reshape(transpose(x, 1, 2), {-1, x.size(1), x.size(3), x.size(4)}));
    return add_to_sources(reshape(planes, {result[0], -1, result[3], result[4]}), 1,
                          window_planes(axes[0], x.size(2), result[1], result[2]), result[1] * result[2]);
  };
  const Tensor y =
      reshape(axes.size() == 3 ? spread_volumes() : spread(axes.size() == 1 ? unsqueeze(x, 2) : x), result);
  Shape channels(axes.size() + 1, 1);
  channels.front() = result[1];
  return bias ? y + reshape(*bias, channels) : y;
}

Tensor im2col(Tensor x, std::span<const Sliding> axes) {
  const Shape shape = x.shape();
  const WindowPixels windows(Shape(shape.begin() + 2, shape.end()), axes);
  return reshape(take_or_zero(reshape(x, {shape[0], shape[1], -1}), 2, windows.sources),
                 {shape[0], -1, windows.positions});
}

Tensor col2im(Tensor columns, const Shape& sizes, std::span<const Sliding> axes) {
  const WindowPixels windows(sizes, axes);
  if (columns.size(1) % windows.taps != 0 || columns.size(2) != windows.positions) {
    refuse("has {} windows of {} elements, which do not fit {}", windows.positions, windows.taps,
           to_string(columns.shape()));
  }
  const Shape leading{columns.size(0), columns.size(1) / windows.taps};
  const Tensor pixels =
      add_to_sources(reshape(columns, {leading[0], leading[1], -1}), 2, windows.sources, element_count(sizes));
  return reshape(pixels, batched(leading[0], batched(leading[1], sizes)));
}

}  // namespace lockstep::ops
