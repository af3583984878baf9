#include <algorithm>
#include <limits>

#include "lockstep/ops/batch_norm.hpp"
#include "lockstep/ops/layer_norm.hpp"
#include "lockstep/ops/norms.hpp"
#include "model/layers/layers.hpp"

namespace lockstep::layers {
namespace {

Initializer constant(double value) { return {Initializer::Kind::constant, value}; }

/// It must be a normal float, or a constant input would become 0 / 0.
constexpr double least_eps = 1e-37;

double read_eps(const Section& layer) {
  return layer.number("eps", {.help = "added to the variance", .fallback = 1e-5, .min = least_eps});
}

Shape read_normalized_shape(const Section& layer) {
  const ListOption<int64_t> axes{.help = "the last axes, which are normalised; by default one", .min = 1};
  return layer.has("normalized_shape") ? layer.integers("normalized_shape", axes) : Shape();
}

/// `x` with the normalised axes merged into one, then the weight and the bias that the options ask for.
std::vector<ValueId> rows_and_affine(const LayerContext& context, ValueId x, const LayerNormOptions& options) {
  const Shape shape = context.graph().shape(x);
  // The last axis of an image is a row of pixels, which is hardly ever what was meant.
  if (options.normalized_shape.empty() && shape.size() > 3) {
    refuse("gets the image {}\n  Give it a normalized_shape, such as {}.", to_batch_string(shape),
           to_string(Shape(shape.begin() + 1, shape.end())));
  }
  const Shape axes = options.normalized_shape.empty() ? Shape{shape.back()} : options.normalized_shape;
  if (axes.size() >= shape.size() || !std::equal(axes.rbegin(), axes.rend(), shape.rbegin())) {
    refuse("has the normalized_shape {}, but gets {}, which does not end in that", to_string(axes),
           to_batch_string(shape));
  }
  if (shape.size() == 3 && axes.size() == 2) context.model().mark_not_causal("Normalise the last axis alone.");

  const int64_t width = element_count(axes);
  Shape rows(shape.begin(), shape.end() - std::ssize(axes));
  rows.push_back(width);
  std::vector<ValueId> inputs{context.reshape(x, rows)};
  const auto add_tensor = [&](const char* name, double init) {
    inputs.push_back(
        context.reshape(context.parameter({.name = name, .shape = axes, .initializer = constant(init)}), {width}));
  };
  if (options.weight) add_tensor("weight", 1);
  if (options.weight && options.bias) add_tensor("bias", 0);
  return inputs;
}

}  // namespace

LayerBuilder batch_norm(const BatchNormOptions& options) {
  return [=](LayerContext& context, ValueId x) {
    const Shape shape = context.graph().shape(x);
    if (shape.size() < 2 || shape.size() > 4) {
      refuse("needs an input of [batch, channels] and at most two more axes, but gets {}", to_batch_string(shape));
    }
    const Shape channels{shape[1]};
    const ValueId weight =
        context.parameter({.name = "weight", .shape = channels, .initializer = constant(options.weight_init)});
    const ValueId bias = context.parameter({.name = "bias", .shape = channels});
    const auto statistic = [&](const char* name, double init) {
      return context.declare({.name = name,
                              .shape = channels,
                              .role = Role::running_statistic,
                              .learnable = false,
                              .momentum = options.momentum,
                              .initializer = constant(init)});
    };
    const size_t mean = statistic("running_mean", 0);
    const size_t variance = statistic("running_var", 1);
    const size_t count = context.declare({.name = "num_batches_tracked",
                                          .shape = {1},
                                          .role = Role::batch_count,
                                          .learnable = false,
                                          .stored_as = StoredAs::integer});
    context.model().set_count(mean, count);
    context.model().set_count(variance, count);

    if (context.pass() != Pass::train || context.model().is_frozen(count)) {
      return context.graph().add(ops::BatchNormInference(options.eps),
                                 {x, weight, bias, context.model().value_of(mean), context.model().value_of(variance)});
    }
    const std::vector<ValueId> outputs =
        context.graph().add_node(std::make_shared<ops::BatchNorm>(options.eps), {x, weight, bias});
    context.model().add_to_statistic(mean, outputs[ops::BatchNorm::mean_term]);
    context.model().add_to_statistic(variance, outputs[ops::BatchNorm::variance_term]);
    context.model().add_to_statistic(count, outputs[ops::BatchNorm::samples]);
    return outputs[ops::BatchNorm::y];
  };
}

LayerBuilder read_batch_norm(const Section& layer) {
  const StatedSize stated = StatedSize::read(layer, "num_features");
  const LayerBuilder build = batch_norm(
      {.eps = read_eps(layer),
       .momentum = layer.number(
           "momentum", {.help = "a step's weight in the running statistics", .fallback = 0.1, .min = 0, .max = 1})});
  for (const char* key : {"affine", "track_running_stats"}) {
    if (!layer.flag(key, true, "only true is supported")) layer.reject(key, "can only be true here. Remove it.");
  }
  return [=](LayerContext& context, ValueId x) {
    const Shape shape = context.graph().shape(x);
    if (shape.size() > 1) stated.check(shape[1], shape);
    return build(context, x);
  };
}

LayerBuilder layer_norm(const LayerNormOptions& options) {
  return [=](LayerContext& context, ValueId x) {
    const Shape shape = context.graph().shape(x);
    return context.reshape(context.graph().add(ops::LayerNorm(options.eps), rows_and_affine(context, x, options)),
                           shape);
  };
}

LayerBuilder read_layer_norm(const Section& layer) {
  return layer_norm({.eps = read_eps(layer),
                     .normalized_shape = read_normalized_shape(layer),
                     .weight = layer.flag("elementwise_affine", true, "whether it has a weight and a bias"),
                     .bias = layer.flag("bias", true, "whether a bias is added")});
}

LayerBuilder rms_norm(LayerNormOptions options) {
  options.bias = false;
  return [=](LayerContext& context, ValueId x) {
    const Shape shape = context.graph().shape(x);
    return context.reshape(context.graph().add(ops::RmsNorm(options.eps), rows_and_affine(context, x, options)), shape);
  };
}

LayerBuilder read_rms_norm(const Section& layer) {
  return rms_norm({.eps = layer.number("eps", {.help = "added to the mean square",
                                               .fallback = std::numeric_limits<float>::epsilon(),
                                               .min = least_eps}),
                   .normalized_shape = read_normalized_shape(layer),
                   .weight = layer.flag("elementwise_affine", true, "whether it has a weight")});
}

LayerBuilder read_group_norm(const Section& layer) {
  const int64_t groups =
      layer.integer("num_groups", {.help = "how many groups of channels are normalised apart", .min = 1});
  const StatedSize stated = StatedSize::read(layer, "num_channels");
  const double eps = read_eps(layer);
  const bool affine = layer.flag("affine", true, "whether it has a weight and a bias");
  const bool bias = layer.flag("bias", true, "whether a bias is added");

  return [=](LayerContext& context, ValueId x) {
    const Shape shape = context.graph().shape(x);
    if (shape.size() < 2) refuse("needs an input of [batch, channels, ...], but gets {}", to_batch_string(shape));
    if (shape.size() == 3) context.model().mark_not_causal("It takes tokens for channels: use layer_norm or rms_norm.");
    stated.check(shape[1], shape);
    if (shape[1] % groups != 0)
      refuse("has {} groups, which do not divide the channels of {}", groups, to_batch_string(shape));
    if (element_count(shape) == shape[0] * groups) {
      refuse("has one value in each group of {}, which it would turn into 0\n  Lower num_groups.",
             to_batch_string(shape));
    }
    std::vector<ValueId> inputs{x};
    if (affine)
      inputs.push_back(context.parameter({.name = "weight", .shape = {shape[1]}, .initializer = constant(1)}));
    if (affine && bias) inputs.push_back(context.parameter({.name = "bias", .shape = {shape[1]}}));
    return context.graph().add(ops::GroupNorm(groups, eps), inputs);
  };
}

}  // namespace lockstep::layers
