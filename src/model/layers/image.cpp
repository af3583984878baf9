#include "lockstep/ops/conv2d.hpp"
#include "lockstep/ops/pool2d.hpp"
#include "model/layers/layers.hpp"

namespace lockstep::layers {
namespace {

struct ExtentOption {
  std::string_view help;
  std::optional<ops::Extent> fallback;
  int64_t min = 1;
};

// One number for both axes, or [height, width].
ops::Extent read_extent(const Section& layer, const std::string& key, const ExtentOption& option) {
  ListOption<int64_t> list{.help = option.help, .length = 2, .min = option.min, .max = max_size};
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

ops::Window read_pool_window(const Section& layer) {
  ops::Window window{.size = read_extent(layer, "kernel_size", {.help = "the window's height and width"})};
  window.stride = read_extent(layer, "stride", {.help = "the step between windows", .fallback = window.size});
  window.padding = read_padding(layer);
  layer.forbid("ceil_mode", "is not supported: the count of windows is always rounded down. Remove it.");
  return window;
}

ValueId average_over(const LayerContext& context, ValueId x, ops::Extent window) {
  return context.graph().add(ops::AvgPool2d({.window = {.size = window, .stride = window}}), {x});
}

}  // namespace

LayerBuilder conv2d(int64_t filters, const ops::Convolution& convolution, const Affine& affine) {
  return [=](LayerContext& context, ValueId x) {
    const Shape shape = context.graph().shape(x);
    ops::require_image(shape);
    const Shape weight{filters, shape[1] / convolution.groups, convolution.window.size[0], convolution.window.size[1]};
    return context.graph().add(ops::Conv2d(convolution), with_parameters(context, x, weight, affine));
  };
}

LayerBuilder read_conv2d(const Section& layer) {
  const StatedSize stated = StatedSize::read(layer, "in_channels");
  const std::optional<int64_t> filters = read_width(layer, "out_channels", "how many filters");
  ops::Window window{
      .size = read_extent(layer, "kernel_size", {.help = "a filter's height and width"}),
      .stride = read_extent(layer, "stride", {.help = "the step between positions", .fallback = {{1, 1}}}),
      .dilation = read_extent(layer, "dilation", {.help = "the step between a filter's taps", .fallback = {{1, 1}}})};
  window.padding = layer.has_text("padding") ? read_named_padding(layer, window) : read_padding(layer);
  const int64_t groups = layer.integer("groups", {.help = "separate blocks of channels", .fallback = 1, .min = 1});
  const bool bias = layer.flag("bias", true, "whether a bias is added");

  LayerBuilder build = [=](LayerContext& context, ValueId x) {
    const Shape shape = context.graph().shape(x);
    ops::require_image(shape);
    stated.check(shape[1], shape);
    return conv2d(filters ? *filters : context.tied_weight()->front(), {.window = window, .groups = groups},
                  {.bias = bias})(context, x);
  };
  build.outputs = filters;
  return build;
}

LayerBuilder max_pool2d(const ops::Window& window) {
  return [=](LayerContext& context, ValueId x) { return context.graph().add(ops::MaxPool2d(window), {x}); };
}

LayerBuilder read_max_pool2d(const Section& layer) {
  layer.forbid("dilation", "is not supported: a pool's window is dense. Remove it.");
  return max_pool2d(read_pool_window(layer));
}

LayerBuilder read_avg_pool2d(const Section& layer) {
  const ops::Averaging averaging{
      .window = read_pool_window(layer),
      .count_include_pad = layer.flag("count_include_pad", true, "whether the padding's zeros count in the mean")};
  return [=](LayerContext& context, ValueId x) { return context.graph().add(ops::AvgPool2d(averaging), {x}); };
}

LayerBuilder global_avg_pool(bool keepdim) {
  return [=](LayerContext& context, ValueId x) {
    const Shape shape = context.graph().shape(x);
    if (shape.size() == 3) {
      context.model().mark_not_causal("It averages over all of them.");
      const ValueId mean = average_over(context, context.reshape(x, {shape[0], 1, shape[1], shape[2]}), {shape[1], 1});
      return context.reshape(mean, keepdim ? Shape{shape[0], 1, shape[2]} : Shape{shape[0], shape[2]});
    }
    ops::require_image(shape);
    const ValueId mean = average_over(context, x, {shape[2], shape[3]});
    return keepdim ? mean : context.reshape(mean, {shape[0], shape[1]});
  };
}

LayerBuilder read_global_avg_pool(const Section& layer) {
  return global_avg_pool(layer.flag("keepdim", false, "whether the averaged axes stay, with a size of 1"));
}

}  // namespace lockstep::layers
