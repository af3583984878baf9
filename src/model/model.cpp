#include "lockstep/model/model.hpp"

#include <algorithm>
#include <numeric>

#include "lockstep/core/text.hpp"
#include "lockstep/ops/tensor.hpp"
#include "model/builder.hpp"
#include "model/roles.hpp"
#include "model/structure.hpp"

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

void add_loss(ModelGraph& model, const Loss& loss, bool with_gradient) {
  // Edges have no target, and their loss reads none.
  const ValueId target = loss.kind == LossKind::negative_sampling ? model.keys : model.fields.back();
  model.graph.set_origin({.layer = "loss", .type = loss.type});
  model.loss_terms = blaming(
      "loss", loss.type, [&] { return model.graph.add_node(loss.op(with_gradient), {model.output, target}).front(); });
  model.graph.rename(model.loss_terms, "loss");
}

void add_gradients(Assembly& assembly, std::span<const Parameter> parameters) {
  ModelGraph& model = assembly.model;
  const ops::Tensor output(model.graph, model.output);
  const ops::Tensor output_gradient(model.graph, model.graph.nodes().back().outputs[1]);
  model.graph.rename(output_gradient.id(), "loss.grad_input");
  std::vector<ops::Tensor> weights;
  for (size_t index = 0; index < parameters.size(); ++index) {
    if (parameters[index].role == Role::trained) weights.emplace_back(model.graph, model.parameters[index]);
  }
  const std::vector<ValueId> gradients = ops::ids_of(ops::grad({output}, weights, {output_gradient}));

  auto next = gradients.begin();
  for (size_t index = 0; index < parameters.size(); ++index) {
    const Parameter& parameter = parameters[index];
    if (parameter.role == Role::frozen) continue;
    const bool trained = parameter.role == Role::trained;
    model.gradients.push_back(trained ? *next++ : assembly.statistics.at(index));
    model.graph.rename(model.gradients.back(), parameter.name + (trained ? ".grad" : ".batch"));
  }
}

void add_short_names(std::span<Parameter> parameters, const Adapter& adapter) {
  for (Parameter& parameter : parameters) {
    for (const std::string& prefix : adapter.optional_prefixes) {
      if (parameter.name.starts_with(prefix)) parameter.short_name = parameter.name.substr(prefix.size());
    }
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

Model::Model(const ModelOptions& options, Loss loss, DataFacts data, const TensorRules& rules)
    : forward_(options.forward), loss_(std::move(loss)), data_(std::move(data)) {
  Assembly single = ModelBuilder::assemble(forward_, data_, {});
  id_limits_ = find_id_limits(single.model, sample());
  head_ = find_head(single.model, single.parameters);
  has_branches_ = !single.multiplies_branches && feeds_two_layers(single.model);
  layers_ = std::move(single.layers);
  activations_ = single.model.activations;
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
  parameters_ = std::move(single.parameters);
  add_short_names(parameters_, options.adapter);
  settle_roles(parameters_, rules);
}

ModelGraph Model::build(int64_t batch, Pass pass, int64_t tokens) const {
  if (pass == Pass::decode &&
      (sample().inputs().size() > 1 || input().dtype != DType::i32 || output_shape_.size() != 2)) {
    refuse("the model cannot write text: it does not score each token's successor");
  }
  Assembly assembly = ModelBuilder::assemble(
      forward_, data_,
      {.pass = pass, .batch = batch, .tokens = tokens, .parameters = parameters_, .max_context = max_context_});
  if (pass == Pass::evaluate || pass == Pass::train) add_loss(assembly.model, loss_, pass == Pass::train);
  if (pass == Pass::train) add_gradients(assembly, parameters_);
  return std::move(assembly.model);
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
