#include "lockstep/ops/conv2d.hpp"
#include "lockstep/ops/pool2d.hpp"
#include "model/layer_context.hpp"
#include "model/layer_readers.hpp"

namespace lockstep {
namespace {

struct ExtentOption {
  std::string_view help;
  std::optional<ops::Extent> fallback;
  int64_t min = 1;
};

// One number for both axes, or [height, width].
ops::Extent read_extent(const Section& layer, const std::string& key, const ExtentOption& option) {
  ListOption<int64_t> list{.help = option.help, .length = 2, .min = option.min, .max = max_layer_size};
  if (option.fallback) list.fallback.emplace(option.fallback->begin(), option.fallback->end());
  const std::vector<int64_t> values = layer.integers(key, list);
  return {values[0], values[1]};
}

ops::Extent read_padding(const Section& layer) {
  return read_extent(layer, "padding", {.help = "what is added on each side", .fallback = {{0, 0}}, .min = 0});
}

ops::Extent read_named_padding(const Section& layer, const ops::Window& window) {
  ops::Extent padding{0, 0};
  if (layer.choice("padding", {.choices = {"valid", "same"}}) == 0) return padding;
  bool even = true;
  for (size_t axis = 0; axis < 2; ++axis) {
    const int64_t total = window.dilation[axis] * (window.size[axis] - 1);
    padding[axis] = total / 2;
    even = even && total % 2 == 0;
  }
  if (!even || window.stride != ops::Extent{1, 1}) {
    layer.reject("padding", "is \"same\", which takes an odd kernel_size and a stride of 1. Give it as a number.");
  }
  return padding;
}

}  // namespace

LayerBuilder read_conv2d(const Section& layer) {
  const auto stated = layer.optional_integer("in_channels", {.help = "checked against the input", .min = 1});
  const int64_t filters = layer.integer("out_channels", {.help = "how many filters", .min = 1, .max = max_layer_size});
  ops::Window window{
      .size = read_extent(layer, "kernel_size", {.help = "a filter's height and width"}),
      .stride = read_extent(layer, "stride", {.help = "the step between positions", .fallback = {{1, 1}}}),
      .dilation = read_extent(layer, "dilation", {.help = "the step between a filter's taps", .fallback = {{1, 1}}})};
  window.padding = layer.has_text("padding") ? read_named_padding(layer, window) : read_padding(layer);
  const int64_t groups = layer.integer("groups", {.help = "separate blocks of channels", .fallback = 1, .min = 1});
  const bool bias = layer.flag("bias", true, "whether a bias is added");

  return [=](LayerContext& context, ValueId x) {
    const Shape shape = context.graph().shape(x);
    ops::require_image(shape);
    if (stated && *stated != shape[1]) {
      refuse("has in_channels {}, but gets {}\n  Leave in_channels out: it is inferred.", *stated,
             to_batch_string(shape));
    }
    const Shape weight{filters, shape[1] / groups, window.size[0], window.size[1]};
    return context.graph().add(ops::Conv2d({.window = window, .groups = groups}),
                               context.with_parameters(x, weight, bias));
  };
}

LayerBuilder read_max_pool2d(const Section& layer) {
  ops::Window window{.size = read_extent(layer, "kernel_size", {.help = "the window's height and width"})};
  window.stride = read_extent(layer, "stride", {.help = "the step between windows", .fallback = window.size});
  window.padding = read_padding(layer);
  layer.unbuilt("dilation");
  layer.unbuilt("ceil_mode");
  return [=](LayerContext& context, ValueId x) { return context.graph().add(ops::MaxPool2d(window), {x}); };
}

}  // namespace lockstep
