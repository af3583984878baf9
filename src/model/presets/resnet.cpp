#include <algorithm>
#include <array>
#include <cmath>
#include <set>

#include "lockstep/core/text.hpp"
#include "lockstep/model/model.hpp"
#include "model/layers/layers.hpp"
#include "model/presets/pretrained_config.hpp"

namespace lockstep {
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

void append_relu(layers::LayerList& net, const std::string& name) { net.append(name, "relu", layers::relu()); }

void append_conv(layers::LayerList& net, const std::string& name, Filters filters,
                 std::vector<std::string> inputs = {}) {
  const int64_t fan_out = filters.count * filters.size * filters.size;
  const Initializer kaiming{Initializer::Kind::normal, std::sqrt(2 / static_cast<double>(fan_out))};
  net.append(name, "conv2d",
             layers::conv2d(filters.count, {.window = square(filters.size, filters.stride)},
                            {.bias = false, .weight_init = kaiming}),
             std::move(inputs));
}

void append_stem(layers::LayerList& net, bool small) {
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

void append_block(layers::LayerList& net, const Block& block) {
  std::string shortcut = net.last();
  for (size_t number = 1; const Filters& filters : block.convolutions) {
    const bool is_last = number == block.convolutions.size();
    const std::string digit = std::to_string(number++);
    append_conv(net, block.prefix + "conv" + digit, filters);
    net.append(block.prefix + "bn" + digit, "batch_norm",
               layers::batch_norm({.weight_init = is_last && block.starts_as_identity ? 0.0 : 1.0}));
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

void append_stages(layers::LayerList& net, const Depth& depth, bool zero_init_residual) {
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
    const bool has_values = data.sample.has_target() && data.sample.target().dtype == DType::f32;
    const int64_t needed = has_values ? data.sample.target_elements() : data.classes;
    if (!outputs && needed == 0) refuse("needs \"model.num_classes\", since the data does not say how many there are");
    return layers::linear(outputs.value_or(needed), {})(context, x);
  };
}

/// The depth and the stem that a config.json of timm's, or of an export, gives. Empty for another model.
Json resnet_keys(const Json& config) {
  if (config.value("model_type", "") == "resnet") {
    refuse(
        "holds a ResNet of transformers, whose tensors and options are not supported.\n  Use one of timm's, such as "
        "timm/resnet50.a1_in1k.");
  }
  Json keys = transformers_keys(config, "resnet");
  if (!config.contains("architecture")) return keys;
  const auto tagged = config.at("architecture").get<std::string>();
  const std::string name = tagged.substr(0, tagged.find('.'));
  for (const Depth& depth : depths) {
    if (name != fmt::format("resnet{}", depth.depth)) continue;
    keys["depth"] = depth.depth;
    return keys;
  }
  refuse("holds a {}.\n  Of timm's architectures, resnet18, resnet34 and resnet50 are supported.", quote(name));
}

ModelOptions read_resnet(const Section& model, const ModelContext& context) {
  const PretrainedConfig original(
      model, context,
      {.type = "resnet", .title = "ResNet", .sizes = {"depth"}, .witness = "depth", .keys_of = resnet_keys});
  const NumberOption<int64_t> how_deep{.help = "18, 34 or 50; init_from's, if it has a config", .min = 1};
  const std::optional<int64_t> given =
      context.init_from ? original.optional_integer("depth", how_deep) : model.integer("depth", how_deep);
  const bool small = original.choice("stem", {.help = "small has one 3×3 convolution and no pool, for 32×32 images",
                                              .fallback = "imagenet",
                                              .choices = {"imagenet", "small"},
                                              .misnomers = {{"cifar", "small"}}}) == 1;
  const std::optional<int64_t> classes = model.optional_integer(
      "num_classes", {.help = "the head's width; by default the data's", .min = 1, .max = layers::max_size});
  const bool zero_init_residual = model.flag("zero_init_residual", false, "whether each block starts as the identity");
  const auto depth = std::ranges::find(depths, given.value_or(0), &Depth::depth);
  if (depth == depths.end()) {
    if (model.has("depth") || !original.value("depth").is_null()) model.reject("depth", "must be 18, 34 or 50.");
    return {};
  }

  layers::LayerList net;
  append_stem(net, small);
  append_stages(net, *depth, zero_init_residual);
  net.append("avgpool", "global_avg_pool", layers::global_avg_pool(false));
  net.append("fc", "linear", classifier(classes));
  ModelOptions options = layers::model_of(std::move(net.layers));
  options.outputs = classes;
  return options;
}

/// The arguments of timm's ResNet class.
std::vector<std::string> check_timm_arguments(const Json& arguments) {
  // A shape shows these, or only the initial values depend on them.
  static const std::set<std::string> harmless{"in_chans", "num_classes", "zero_init_last"};
  static const std::set<std::string> regularisers{"drop_rate", "drop_path_rate", "drop_block_rate"};
  const Json defaults{{"output_stride", 32},
                      {"global_pool", "avg"},
                      {"cardinality", 1},
                      {"base_width", 64},
                      {"stem_width", 64},
                      {"stem_type", ""},
                      {"replace_stem_pool", false},
                      {"block_reduce_first", 1},
                      {"down_kernel_size", 1},
                      {"avg_down", false},
                      {"act_layer", "relu"},
                      {"norm_layer", "batchnorm2d"},
                      {"channels", {64, 128, 256, 512}}};
  std::vector<std::string> remarks;
  for (const auto& entry : arguments.items()) {
    const Json& value = entry.value();
    if (value.is_null() || harmless.contains(entry.key()) || value == defaults.value(entry.key(), Json())) continue;
    if (!regularisers.contains(entry.key())) refuse_pretrained_key("model_args." + entry.key(), value);
    if (value == 0) continue;
    remarks.push_back(
        fmt::format("The weights were trained with a {} of {}, and this run has none. Predictions do not "
                    "depend on it.",
                    entry.key(), value.dump()));
  }
  return remarks;
}

std::vector<std::string> check_resnet(const Json& model, const Json& config) {
  require_model_type(config, "resnet");
  require_same(model, keys_for_check([&] { return resnet_keys(config); }), {"depth"});
  // A model without a head may have been saved without its pool.
  if (const std::string pool = config.value("global_pool", ""); !pool.empty() && pool != "avg") {
    refuse_pretrained_key("global_pool", pool);
  }
  return check_timm_arguments(config.value("model_args", Json::object()));
}

Json resnet_for_timm(const ExportedModel& exported) {
  const Json& config = exported.config;
  const Json model = exported_section(config);
  // timm has no small stem, and would load these weights into another model.
  if (model.at("stem") != "imagenet") return Json::object();
  const Shape& input = exported.model.input().shape;
  const int64_t classes = exported.model.output_shape().back();
  const Json normalize = config.value("normalize", Json::object());
  const auto per_channel = [&](const char* key, double otherwise) {
    const Json values = normalize.value(key, Json::array({otherwise}));
    return values.size() == 1 ? Json(static_cast<size_t>(input.front()), values.front()) : values;
  };
  Json keys{{"architecture", "resnet" + model.at("depth").dump()},
            {"num_classes", classes},
            {"pretrained_cfg",
             {{"input_size", input},
              {"interpolation", config.at("lockstep").at("data").value("interpolation", "bilinear")},
              {"mean", per_channel("mean", 0)},
              {"std", per_channel("std", 1)},
              {"num_classes", classes},
              {"first_conv", "conv1"},
              {"classifier", "fc"},
              {"crop_pct", crop_pct_of(config)}}}};
  if (input.front() != 3) keys["model_args"] = {{"in_chans", input.front()}};
  if (config.contains("class_names")) keys["label_names"] = config.at("class_names");
  return keys;
}

std::string what_timm_does_otherwise(const Json& config) {
  const Json timm = config.value("pretrained_cfg", Json());
  if (timm.is_null() || timm.at("interpolation") == "bilinear") return "";
  const Json& size = timm.at("input_size");
  if (size.at(1) == size.at(2)) return "";
  return "\n  For a size that is not square, timm's transform is always bilinear. To predict as the run does, set the "
         "interpolation of its ResizeKeepRatio to bicubic.";
}

}  // namespace

FrontEnd resnet_preset() {
  return {
      .name = "resnet",
      .misnomers = {"resnet18", "resnet34", "resnet50"},
      .read = read_resnet,
      .adapter = {.check = check_resnet, .library_config = resnet_for_timm, .export_caveat = what_timm_does_otherwise}};
}

}  // namespace lockstep
