#include "lockstep/model/model.hpp"
#include "lockstep/core/finite.hpp"

#include <algorithm>
#include <cmath>

#include "lockstep/core/text.hpp"
#include "lockstep/ops/tensor.hpp"
#include "lockstep/pt2/archive.hpp"
#include "model/builder.hpp"
#include "model/fault.hpp"
#include "model/lora/modules.hpp"
#include "model/losses.hpp"
#include "model/piecewise_scores.hpp"
#include "model/roles.hpp"
#include "model/simplify.hpp"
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

LossInputs loss_inputs(const ModelGraph& model, const SampleSpec& sample) {
  const std::span targets = std::span(model.fields).subspan(sample.target_index());
  const std::span inputs = std::span(model.fields).first(sample.target_index());
  return {.output = model.output,
          .targets = {targets.begin(), targets.end()},
          .inputs = {inputs.begin(), inputs.end()},
          .outputs = model.outputs};
}

// The next piece of the input that holds the whole batch's counts.
ValueId over_whole_batch(ModelGraph& pass, ValueId counts) {
  if (!pass.whole_counts) return counts;
  int64_t first = 0;
  for (const ValueId earlier : pass.counts) first += pass.graph.shape(earlier).front();
  pass.counts.push_back(counts);
  return slice(ops::Tensor(pass.graph, *pass.whole_counts), 0, first, first + pass.graph.shape(counts).front()).id();
}

std::optional<BackwardStart> add_loss_in_pieces(ModelGraph& pass, const Model& model, bool with_gradient) {
  std::vector<ValueId> frozen;
  for (size_t index = 0; index < model.parameters().size(); ++index) {
    if (model.parameters()[index].role == Role::frozen) frozen.push_back(pass.parameters[index]);
  }
  const auto add_loss = [&](ValueId scores, ValueId labels) {
    return model.objective().add_loss(pass.graph, {.output = scores, .targets = {labels}}, with_gradient);
  };
  pass.graph.set_origin({.layer = "loss", .type = model.loss().type});
  std::optional<PiecewiseLoss> loss = add_piecewise_loss(
      pass.graph, {.scores = pass.output, .labels = pass.fields.back(), .add_loss = add_loss, .frozen = frozen});
  if (!loss) return std::nullopt;
  pass.output = loss->first_scores;
  pass.loss_terms.push_back(loss->terms);
  pass.graph.rename(loss->terms, "loss");
  return std::move(loss->start);
}

// A loss that gives no gradient of its own has an empty start, and is differentiated.
std::vector<BackwardStart> add_losses(ModelGraph& pass, const Model& model, bool with_gradient) {
  const std::string& type = model.loss().type;
  std::vector<BackwardStart> starts;
  for (size_t loss = 0; loss < model.loss_names().size(); ++loss) {
    pass.graph.set_origin({.layer = "loss", .type = type});
    LossInputs inputs = loss_inputs(pass, model.sample());
    inputs.over_whole_batch = [&](ValueId counts) { return over_whole_batch(pass, counts); };
    const std::vector<ValueId> results =
        blaming("loss", type, [&] { return model.objective(loss).add_loss(pass.graph, inputs, with_gradient); });
    pass.loss_terms.push_back(results.front());
    pass.graph.rename(results.front(), model.loss_names().size() > 1 ? "loss." + model.loss_names()[loss] : "loss");
    starts.emplace_back();
    if (results.size() == 1) continue;
    starts.back() = {.values = {pass.output}, .gradients = {results[1]}};
    pass.graph.rename(results[1], "loss.grad_input");
  }
  return starts;
}

// Returns one loss's gradient by each of `weights`.
std::vector<ops::Tensor> add_loss_backward(ModelGraph& pass, size_t loss, const BackwardStart& start,
                                           const std::vector<ops::Tensor>& weights) {
  if (start.values.empty()) {
    const ops::Tensor summed = slice(ops::Tensor(pass.graph, pass.loss_terms[loss]), 1, 0, 1);
    return ops::grad({summed}, weights, {full_like(summed, 1)});
  }
  return ops::grad(ops::tensors_of(pass.graph, start.values), weights, ops::tensors_of(pass.graph, start.gradients));
}

void add_gradients(Assembly& assembly, const Model& fitted, std::span<const BackwardStart> starts) {
  ModelGraph& model = assembly.model;
  const std::vector<Parameter>& parameters = fitted.parameters();
  std::vector<ValueId> gradients(parameters.size());
  for (size_t loss = 0; loss < fitted.loss_names().size(); ++loss) {
    std::vector<size_t> members;
    std::vector<ops::Tensor> weights;
    for (size_t index = 0; index < parameters.size(); ++index) {
      if (parameters[index].role != Role::trained || parameters[index].loss != loss) continue;
      members.push_back(index);
      weights.emplace_back(model.graph, model.parameters[index]);
    }
    model.graph.set_origin({.layer = "loss", .type = fitted.loss().type});
    const std::vector<ops::Tensor> own = add_loss_backward(model, loss, starts[loss], weights);
    for (size_t i = 0; i < members.size(); ++i) gradients[members[i]] = own[i].id();
  }

  for (size_t index = 0; index < parameters.size(); ++index) {
    const Parameter& parameter = parameters[index];
    if (parameter.role == Role::frozen) continue;
    const bool trained = parameter.role == Role::trained;
    model.gradients.push_back(trained ? gradients[index] : assembly.statistics.at(index));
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

ExpectedNonfinite expected_in(const Field& field, const ModelOptions& options) {
  if (!options.exported) return {};
  const auto& by_name = options.exported->expected_nonfinite;
  const auto found = by_name.find(field.is_target ? "" : field.name);
  return found == by_name.end() ? ExpectedNonfinite{} : found->second;
}

}  // namespace

SampleSpec DataFacts::layer_sample() const {
  SampleSpec floats = sample;
  for (Field& field : floats.fields) {
    if (field.type.dtype == DType::u8) field.type.dtype = DType::f32;
  }
  return floats;
}

Model::Model(const ModelOptions& options, LossOptions loss, DataFacts data, const TensorRules& rules)
    : forward_(options.forward),
      initial_value_(options.initial_value),
      archive_(options.exported ? options.exported->archive : nullptr),
      loss_(std::move(loss)),
      data_(std::move(data)) {
  Assembly single = ModelBuilder::assemble(forward_, data_, {});
  has_prediction_ = single.has_prediction;
  for (auto& [input, limits] : find_id_limits(single.model, sample())) {
    if (std::ranges::count(limits, limits.front()) == std::ssize(limits)) {
      id_limits_[input] = limits.front();
    } else {
      element_id_limits_[input] = std::move(limits);
    }
  }
  for (const Field& field : sample().fields) expected_nonfinite_.push_back(expected_in(field, options));
  head_ = find_head(single.model, single.parameters);
  has_branches_ = !single.multiplies_branches && feeds_two_layers(single.model);
  layers_ = std::move(single.layers);
  activations_ = single.model.activations;
  output_shape_ = single.model.graph.shape(single.model.output);
  loss_names_ = assign_losses(single.parameters, rules.losses, single.model, loss_);
  for (const std::string& name : loss_names_) {
    objectives_.push_back(loss_.fit({.graph = &single.model.graph,
                                     .values = loss_inputs(single.model, sample()),
                                     .class_counts = data_.class_counts,
                                     .loss_output = name,
                                     .build = forward_builder(single.parameters)}));
  }
  add_losses(single.model, *this, false);
  if (single.parameters.empty())
    refuse("{} has no weights to train\n  Add a linear or a conv2d layer.", archive_ ? "the model" : "model.layers");
  if (!output_shape_.empty()) output_shape_.erase(output_shape_.begin());
  max_context_ = single.max_context > 0 || input().shape.empty() ? single.max_context : input().shape.front();
  parameters_ = std::move(single.parameters);
  add_short_names(parameters_, options.adapter);
  if (options.lora) lora::mark_base(*options.lora, parameters_, single.linear_modules);
  settle_roles(parameters_, rules);
  if (archive_) freeze_unused_parameters(rules);
  // Layers that would mix packed samples refuse here.
  if (sample().is_uneven()) build({.samples = 2, .tokens = 5, .targets = 3, .longest = 4}, Pass::predict);
}

BuildForward Model::forward_builder(std::span<const Parameter> parameters) const {
  return [this, parameters](int64_t batch, bool training) {
    const ModelBuilder::Request request{
        .pass = training ? Pass::train : Pass::evaluate, .size = {.samples = batch}, .parameters = parameters};
    ModelGraph pass = ModelBuilder::assemble(forward_, data_, request).model;
    LossInputs values = loss_inputs(pass, sample());
    std::vector<ValueId> trained;
    for (size_t index = 0; index < parameters.size(); ++index) {
      if (parameters[index].role == Role::trained) trained.push_back(pass.parameters[index]);
    }
    return ForwardPass{.graph = std::move(pass.graph),
                       .batch = batch,
                       .values = std::move(values),
                       .trained_weights = std::move(trained),
                       .keys = pass.keys};
  };
}

// PyTorch's optimizers pass over a parameter that has no gradient. A gradient of zeros would let it decay.
void Model::freeze_unused_parameters(const TensorRules& rules) {
  const ModelGraph pass =
      ModelBuilder::assemble(forward_, data_, {.pass = Pass::train, .size = {.samples = 2}, .parameters = parameters_})
          .model;
  std::vector<bool> reached(parameters_.size());
  for (size_t loss = 0; loss < objectives_.size(); ++loss) {
    const std::vector<bool> values =
        reached_by_gradients(pass.graph, objectives_[loss]->differentiated(loss_inputs(pass, sample())));
    for (size_t index = 0; index < parameters_.size(); ++index) {
      if (parameters_[index].loss == loss) reached[index] = values[pass.parameters[index]];
    }
  }
  check_losses_reach_groups(parameters_, reached, rules.losses, pass);
  for (size_t index = 0; index < parameters_.size(); ++index) {
    Parameter& parameter = parameters_[index];
    if (parameter.role != Role::trained || reached[index]) continue;
    parameter.role = Role::frozen;
    parameter.decays = false;
    unused_parameters_.push_back(parameter.name);
  }
  if (std::ranges::count(parameters_, Role::trained, &Parameter::role) == 0) {
    refuse(
        "no gradient of the loss reaches a weight that is to be trained\n  Look for a detach(), a no_grad() or an "
        "argmax() on the way to the model's output.");
  }
}

ModelGraph Model::build(int64_t batch, Pass pass, int64_t tokens) const {
  return build({.samples = batch}, pass, tokens, 0);
}

ModelGraph Model::build(const PassSize& size, Pass pass) const { return build(size, pass, 1, 0); }

ModelGraph Model::build_part(const PassSize& size, Pass pass) const { return build(size, pass, 1, batch_counts(pass)); }

ModelGraph Model::build(const PassSize& size, Pass pass, int64_t decoded, int64_t counts) const {
  if (pass == Pass::decode &&
      (sample().inputs().size() > 1 || input().dtype != DType::i32 || output_shape_.size() != 2)) {
    refuse("the model cannot write text: it does not score each token's successor");
  }
  Assembly assembly = ModelBuilder::assemble(
      forward_, data_,
      {.pass = pass, .size = size, .decoded = decoded, .parameters = parameters_, .max_context = max_context_});
  if (counts > 0) assembly.model.whole_counts = assembly.model.graph.add_input("whole_counts", {.shape = {counts}});
  std::vector<BackwardStart> starts;
  if (pass == Pass::train || pass == Pass::evaluate) {
    // An exported model's output may have other readers.
    const bool may_take_pieces = objective().traits().scores_tokens && !archive_;
    const auto start = may_take_pieces ? add_loss_in_pieces(assembly.model, *this, pass == Pass::train) : std::nullopt;
    starts = start ? std::vector{*start} : add_losses(assembly.model, *this, pass == Pass::train);
  }
  report_fault(assembly);
  // Only now, since a model's own loss is read from the graph as it was translated.
  if (archive_) simplify(assembly, starts);
  if (pass == Pass::train) add_gradients(assembly, *this, starts);
  for (size_t index = 0; index < parameters_.size(); ++index) {
    assembly.model.graph.set_precision(assembly.model.parameters[index], parameters_[index].precision);
  }
  return std::move(assembly.model);
}

int64_t Model::batch_counts(Pass pass) const {
  if (pass != Pass::train && pass != Pass::evaluate) return 0;
  int64_t counts = 0;
  for (const auto& objective : objectives_) counts += objective->batch_counts(pass == Pass::train);
  return counts;
}

std::optional<Interaction> Model::find_interaction(Pass pass) const {
  const BuildForward build = forward_builder(parameters_);
  if (pass == Pass::predict) return interaction_in_output(build, false);
  for (const auto& objective : objectives_) {
    if (std::optional<Interaction> found = objective->interaction(build, pass == Pass::train)) return found;
  }
  return std::nullopt;
}

bool Model::accepts(size_t field, std::span<const float> values) const {
  const ExpectedNonfinite expected = expected_nonfinite(field);
  return all_finite(values) ||
         std::ranges::all_of(values, [&](float value) { return std::isfinite(value) || expected.contains(value); });
}

void Model::check_batch(int64_t batch) const try {
  if (archive_) archive_->program().check_batch(batch);
} catch (const Error& error) {
  fail(error.code(), "{} {}", archive_->file().name(), error.what());
}

int64_t Model::parameter_count() const {
  int64_t count = 0;
  for (const Parameter& parameter : parameters_) count += parameter.learnable ? element_count(parameter.shape) : 0;
  return count;
}

void Model::keep_frozen_as_in(const StateDict& weights) {
  for (Parameter& parameter : parameters_) {
    const LazyTensor* stored = parameter.role == Role::frozen ? weights.find(parameter.name) : nullptr;
    if (stored == nullptr || stored->type != parameter.stored_type()) continue;
    parameter.origin = stored->origin;
    if (parameter.learnable && parameter.shape.size() == 2) parameter.precision = stored->precision;
  }
}

StateDict Model::initial_weights(uint64_t seed) const {
  StateDict weights;
  for (const Parameter& parameter : parameters_) {
    const auto draw = [this, &parameter, seed] { return initial_value_(parameter, seed); };
    weights.push_back(LazyTensor::computed(parameter.name, parameter.stored_type(), draw));
  }
  return weights;
}

}  // namespace lockstep
