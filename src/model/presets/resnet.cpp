#include <algorithm>
#include <array>
#include <cmath>

#include "model/layer_context.hpp"
#include "model/layers/layers.hpp"
#include "model/presets/presets.hpp"

namespace lockstep::presets {
namespace {

struct Depth {
  int64_t depth;
  std::array<int, 4> blocks;  ///< In each stage.
  bool bottleneck;
};

constexpr auto depths =
    std::to_array<Depth>({{18, {2, 2, 2, 2}, false}, {34, {3, 4, 6, 3}, false}, {50, {3, 4, 6, 3}, true}});

struct Filters {
  int64_t count;
  int64_t size;
  int64_t stride = 1;
};

ops::Window square(int64_t size, int64_t stride) {
  return {.size = {size, size}, .stride = {stride, stride}, .padding = {size / 2, size / 2}};
}

void append_relu(LayerList& net, const std::string& name) {
  net.append(name, "relu", layers::activation(ops::PointwiseFunction::relu));
}

void append_conv(LayerList& net, const std::string& name, Filters filters, std::vector<std::string> inputs = {}) {
  const int64_t fan_out = filters.count * filters.size * filters.size;
  const Initializer kaiming{Initializer::Kind::normal, std::sqrt(2 / static_cast<double>(fan_out))};
  net.append(name, "conv2d",
             layers::conv2d(filters.count, {.window = square(filters.size, filters.stride)},
                            {.bias = false, .weight_start = kaiming}),
             std::move(inputs));
}

void append_stem(LayerList& net, bool small) {
  append_conv(net, "conv1", small ? Filters{64, 3, 1} : Filters{64, 7, 2});
  net.append("bn1", "batch_norm", layers::batch_norm({}));
  append_relu(net, "relu");
  if (!small) net.append("maxpool", "max_pool2d", layers::max_pool2d(square(3, 2)));
}

struct Block {
  std::string prefix;
  std::vector<Filters> convolutions;
  std::optional<Filters> shortcut;  ///< If the input has another shape than the output.
  bool starts_as_identity = false;
};

void append_block(LayerList& net, const Block& block) {
  std::string shortcut = net.last();
  for (size_t number = 1; const Filters& filters : block.convolutions) {
    const bool is_last = number == block.convolutions.size();
    const std::string digit = std::to_string(number++);
    append_conv(net, block.prefix + "conv" + digit, filters);
    net.append(block.prefix + "bn" + digit, "batch_norm",
               layers::batch_norm({.first_weight = is_last && block.starts_as_identity ? 0.0 : 1.0}));
    if (!is_last) append_relu(net, block.prefix + "relu" + digit);
  }
  const std::string residual = net.last();
  if (block.shortcut) {
    append_conv(net, block.prefix + "downsample.0", *block.shortcut, {shortcut});
    shortcut = net.append(block.prefix + "downsample.1", "batch_norm", layers::batch_norm({})).name;
  }
  net.append(block.prefix + "add", "add", layers::add(), {residual, shortcut});
  append_relu(net, block.prefix + "relu");
}

void append_stages(LayerList& net, const Depth& depth, bool zero_init_residual) {
  int64_t channels = 64;
  for (size_t stage = 0; stage < depth.blocks.size(); ++stage) {
    const int64_t width = int64_t{64} << stage;
    for (int index = 0; index < depth.blocks[stage]; ++index) {
      const int64_t stride = stage > 0 && index == 0 ? 2 : 1;
      // A bottleneck strides in its 3×3 convolution, as torchvision's does.
      Block block{.prefix = fmt::format("layer{}.{}.", stage + 1, index),
                  .convolutions = depth.bottleneck
                                      ? std::vector<Filters>{{width, 1}, {width, 3, stride}, {4 * width, 1}}
                                      : std::vector<Filters>{{width, 3, stride}, {width, 3}},
                  .starts_as_identity = zero_init_residual};
      const int64_t outputs = block.convolutions.back().count;
      if (stride > 1 || outputs != channels) block.shortcut = {outputs, 1, stride};
      append_block(net, block);
      channels = outputs;
    }
  }
}

LayerBuilder classifier(std::optional<int64_t> outputs) {
  return [=](LayerContext& context, ValueId x) {
    const DataFacts& data = context.data();
    const int64_t needed = data.target.dtype == DType::f32 ? data.target.elements() : data.classes;
    if (!outputs && needed == 0) refuse("needs \"model.num_classes\", since the data does not say how many there are");
    return layers::linear(outputs.value_or(needed), {})(context, x);
  };
}

}  // namespace

std::vector<Layer> read_resnet(const Section& model, const Origins& /*origins*/) {
  const int64_t given = model.integer("depth", {.help = "18, 34 or 50", .min = 1});
  const bool small = model.choice("stem", {.help = "small has one 3×3 convolution and no pool, for 32×32 images",
                                           .fallback = "imagenet",
                                           .choices = {"imagenet", "small"},
                                           .misnomers = {{"cifar", "small"}}}) == 1;
  const std::optional<int64_t> classes = model.optional_integer(
      "num_classes", {.help = "the head's width; by default the data's", .min = 1, .max = layers::max_size});
  const bool zero_init_residual = model.flag("zero_init_residual", false, "whether each block starts as the identity");
  const auto depth = std::ranges::find(depths, given, &Depth::depth);
  if (depth == depths.end()) {
    if (model.has("depth")) model.reject("depth", "must be 18, 34 or 50.");
    return {};
  }

  LayerList net;
  append_stem(net, small);
  append_stages(net, *depth, zero_init_residual);
  net.append("avgpool", "global_avg_pool", layers::global_avg_pool(false));
  net.append("fc", "linear", classifier(classes));
  return std::move(net.layers);
}

}  // namespace lockstep::presets
