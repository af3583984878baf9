#include "lockstep/model/model.hpp"

#include <algorithm>
#include <numeric>

#include "lockstep/core/text.hpp"
#include "lockstep/ops/tensor.hpp"
#include "model/layer_context.hpp"
#include "model/roles.hpp"

namespace lockstep {
namespace {

// An op's refusal says what is wrong; this puts in front of it where in the config that is.
template <typename Build>
auto blaming(const std::string& key, const std::string& type, const Build& build) {
  try {
    return build();
  } catch (const Error& error) {
    fail(error.code(), "{} ({}) {}", key, type, error.what());
  }
}

TensorType batch_of(int64_t batch, const TensorType& sample) {
  return {.shape = batched(batch, sample.shape), .dtype = sample.dtype};
}

void check_dtypes(const Layer& layer, const Graph& graph, std::span<const ValueId> inputs) {
  for (const ValueId input : inputs) {
    const bool is_ids = graph.values()[input].type.dtype == DType::i32;
    if (is_ids && layer.type != "embedding") {
      refuse("needs numbers, but gets ids, such as tokens\n  Put an embedding layer before it.");
    }
    if (!is_ids && layer.type == "embedding") {
      refuse(
          "needs ids, but gets numbers\n  It must be the first layer, on text, tokens, edges or an npy of integers.");
    }
  }
}

// Each class then weighs the same in all, as with scikit-learn's "balanced".
std::vector<double> balanced_weights(std::span<const int64_t> counts, int64_t classes) {
  const auto samples = static_cast<double>(std::reduce(counts.begin(), counts.end()));
  const auto present = static_cast<double>(std::ssize(counts) - std::ranges::count(counts, 0));
  if (samples == 0) refuse("\"loss.class_weights\" is \"balanced\", but this data has no counted classes");
  std::vector<double> weights(classes, 1);
  for (size_t label = 0; label < std::min(counts.size(), weights.size()); ++label) {
    if (counts[label] > 0) weights[label] = samples / (present * static_cast<double>(counts[label]));
  }
  return weights;
}

void fit_to_classes(Loss& loss, const DataFacts& data, int64_t classes) {
  if (loss.balanced) loss.class_weights = balanced_weights(data.class_counts, classes);
  if (!loss.class_weights.empty() && std::ssize(loss.class_weights) != classes) {
    refuse("\"loss.class_weights\" has {}, but the model gives {}\n  Give each class one weight.",
           count_of(std::ssize(loss.class_weights), "weight"), count_of(classes, "score"));
  }
}

std::optional<std::string> find_head(std::span<const Layer> layers, std::span<const Parameter> parameters) {
  const auto last = std::find_if(layers.rbegin(), layers.rend(), [&](const Layer& layer) {
    return layer.tied_to || layer.name == parameters.back().layer;
  });
  const bool scores = last->type == "linear" || last->type == "conv2d";
  return scores && !last->tied_to && layers.back().type != "dot_product" ? std::optional(last->name) : std::nullopt;
}

void add_loss(ModelGraph& model, const Loss& loss, bool with_gradient) {
  // Edges have no target, and their loss reads none.
  const ValueId target = loss.kind == LossKind::negative_sampling ? model.keys : model.fields.back();
  model.graph.set_origin({.layer = "loss", .type = loss.type});
  model.loss_terms = blaming(
      "loss", loss.type, [&] { return model.graph.add_node(loss.op(with_gradient), {model.output, target}).front(); });
  model.graph.rename(model.loss_terms, "loss");
}

void add_gradients(Assembly& assembly) {
  ModelGraph& model = assembly.model;
  const ops::Tensor output(model.graph, model.output);
  const ops::Tensor output_gradient(model.graph, model.graph.nodes().back().outputs[1]);
  model.graph.rename(output_gradient.id(), "loss.grad_input");
  std::vector<ops::Tensor> weights;
  for (size_t index = 0; index < assembly.settled.size(); ++index) {
    if (assembly.settled[index].role == Role::trained) weights.emplace_back(model.graph, model.parameters[index]);
  }
  const std::vector<ValueId> gradients = ops::ids_of(ops::grad({output}, weights, {output_gradient}));

  auto next = gradients.begin();
  for (size_t index = 0; index < assembly.settled.size(); ++index) {
    const Parameter& parameter = assembly.settled[index];
    if (parameter.role == Role::frozen) continue;
    const bool trained = parameter.role == Role::trained;
    model.gradients.push_back(trained ? *next++ : assembly.statistics.at(index));
    model.graph.rename(model.gradients.back(), parameter.name + (trained ? ".grad" : ".batch"));
  }
}

}  // namespace

SampleSpec DataFacts::layer_sample() const {
  SampleSpec floats = sample;
  for (Field& field : floats.fields) {
    if (field.type.dtype == DType::u8) field.type.dtype = DType::f32;
  }
  return floats;
}

Model::Model(std::vector<Layer> layers, Loss loss, DataFacts data, const TensorRules& rules)
    : layers_(std::move(layers)), loss_(std::move(loss)), data_(std::move(data)) {
  Assembly single = assemble(1, Pass::predict, sample());
  output_shape_ = single.model.graph.shape(single.model.output);
  if (loss_.takes_classes) fit_to_classes(loss_, data_, output_shape_.back());
  add_loss(single.model, loss_, false);
  if (single.parameters.empty()) refuse("model.layers has no weights to train\n  Add a linear or a conv2d layer.");
  if (loss_.takes_classes && output_shape_.back() < 2) {
    refuse(
        "loss ({}) needs a score for each of two or more classes, but the model gives one\n"
        "  Widen the last layer, or set \"loss.type\" to bce_with_logits, or for regression to mse.",
        loss_.type);
  }
  output_shape_.erase(output_shape_.begin());
  max_context_ = single.max_context > 0 || input().shape.empty() ? single.max_context : input().shape.front();
  id_limit_ = single.id_limit;
  parameters_ = std::move(single.parameters);
  settle_roles(parameters_, rules);
  head_ = find_head(layers_, parameters_);
}

ModelGraph Model::build(int64_t batch, Pass pass, int64_t tokens) const {
  if (pass == Pass::decode && (input().dtype != DType::i32 || output_shape_.size() != 2)) {
    refuse("the model cannot write text: it does not score each token's successor");
  }
  SampleSpec spec = sample();
  if (pass == Pass::decode) spec.fields.front().type.shape = {tokens};
  Assembly assembly = assemble(batch, pass, spec);
  if (pass == Pass::evaluate || pass == Pass::train) add_loss(assembly.model, loss_, pass == Pass::train);
  if (pass == Pass::train) add_gradients(assembly);
  return std::move(assembly.model);
}

Assembly Model::assemble(int64_t batch, Pass pass, const SampleSpec& spec) const {
  Assembly assembly{.pass = pass, .batch = batch, .data = &data_, .settled = parameters_, .max_context = max_context_};
  ModelGraph& model = assembly.model;
  Graph& graph = model.graph;
  for (const Field& field : spec.fields)
    model.fields.push_back(graph.add_input(field.name, batch_of(batch, field.type)));
  model.keys = graph.add_input("keys", {.shape = {batch}, .dtype = DType::i64});
  if (pass == Pass::decode) model.position = graph.add_input("position", {.shape = {1}, .dtype = DType::i32});

  std::map<std::string, ValueId> outputs;
  for (size_t field = 0; field < spec.inputs().size(); ++field) {
    const std::string& name = spec.fields[field].name;
    ValueId& value = outputs[name] = model.fields[field];
    if (spec.fields[field].type.dtype != DType::u8) continue;
    graph.set_origin({.layer = name, .type = std::string(ops::Normalize::name)});
    value = graph.add(ops::Normalize(data_.byte_scales), {value});
    graph.rename(value, name);
  }
  model.output = outputs.at(spec.fields.front().name);
  for (size_t index = 0; index < layers_.size(); ++index) {
    const Layer& layer = layers_[index];
    std::vector<ValueId> inputs;
    inputs.reserve(layer.inputs.size());
    for (const std::string& name : layer.inputs) inputs.push_back(outputs.at(name));
    if (inputs.empty()) inputs.push_back(model.output);

    LayerContext context(assembly, layer, index, inputs);
    graph.set_origin({.layer = layer.name, .type = layer.type});
    model.output = outputs[layer.name] = blaming(layer.key, layer.type, [&] {
      check_dtypes(layer, graph, inputs);
      return layer.build(context, inputs.front());
    });
  }
  return assembly;
}

int64_t Model::parameter_count() const {
  int64_t count = 0;
  for (const Parameter& parameter : parameters_) count += parameter.learnable ? element_count(parameter.shape) : 0;
  return count;
}

std::vector<HostTensor> Model::initial_weights(uint64_t seed) const {
  std::vector<HostTensor> weights;
  weights.reserve(parameters_.size());
  for (const Parameter& parameter : parameters_) weights.push_back(initial_value(parameter, seed));
  return weights;
}

}  // namespace lockstep
