#include "model/builder.hpp"

#include <algorithm>
#include <utility>

#include "lockstep/core/text.hpp"
#include "lockstep/ops/pointwise.hpp"
#include "model/structure.hpp"

namespace lockstep {

ModelBuilder::ModelBuilder(const DataFacts& data, const Request& request) : data_(data), request_(request) {
  ModelGraph& model = assembly_.model;
  for (const Field& field : data.sample.fields) {
    model.fields.push_back(graph().add_input(field.name, {.shape = shape_in_pass(field), .dtype = field.type.dtype}));
  }
  model.keys = graph().add_input("keys", {.shape = {request.size.samples}, .dtype = DType::i64});
  model.step_key = graph().add_input("step_key", {.shape = {1}, .dtype = DType::i64});
  if (pass() == Pass::decode) model.position = graph().add_input("position", {.shape = {1}, .dtype = DType::i32});
  if (request.size.tokens > 0) add_packed_inputs();

  for (const Field& field : data.sample.inputs()) {
    ValueId& value = model.layer_inputs.emplace_back(model.fields[model.layer_inputs.size()]);
    if (field.type.dtype != DType::u8) continue;
    graph().set_origin({.layer = field.name, .type = std::string(ops::Normalize::name)});
    value = graph().add(ops::Normalize(data.byte_scales), {value});
    graph().rename(value, field.name);
  }
}

Assembly ModelBuilder::assemble(const GraphBuilder& forward, const DataFacts& data, const Request& request) {
  ModelBuilder builder(data, request);
  try {
    builder.assembly_.model.output = forward(builder);
  } catch (const Error& error) {
    if (builder.assembly_.layers.empty()) throw;
    fail(error.code(), "{} ({}) {}", builder.layer().key, builder.layer().type, error.what());
  }
  builder.require_all_inputs_read();
  builder.assembly_.model.output = builder.fit_to_targets(builder.assembly_.model.output);
  return std::move(builder.assembly_);
}

void ModelBuilder::require_all_inputs_read() const {
  for (const Field& field : data_.sample.inputs()) {
    if (inputs_read_.contains(field.name)) continue;
    refuse(
        "the data has the input {}, which the model never reads\n  Name it in a layer's \"inputs\", or remove it from "
        "the data.",
        quote(field.name));
  }
}

ValueId ModelBuilder::input(const std::string& name) {
  const std::span<const Field> inputs = data_.sample.inputs();
  const bool means_lone_input = inputs.size() == 1 && name == default_input_name;
  const auto found = means_lone_input ? inputs.begin() : std::ranges::find(inputs, name, &Field::name);
  if (found == inputs.end()) {
    std::vector<std::string> names;
    for (const Field& field : inputs) names.push_back(quote(field.name));
    refuse("reads {}, but the data has {}\n  Only a list of layers can read several inputs, and it must name them.",
           name == default_input_name ? "a single input" : "the input " + quote(name), join_words(names));
  }
  inputs_read_.insert(found->name);
  return assembly_.model.layer_inputs[found - inputs.begin()];
}

const Field& ModelBuilder::source_of(ValueId ids) const {
  const std::optional<size_t> field = field_behind(assembly_.model, ids);
  expect(field.has_value(), "ids come from an input");
  return data_.sample.fields[field.value_or(0)];
}

void ModelBuilder::begin_layer(LayerInfo layer) {
  graph().set_origin({.layer = layer.name, .type = layer.type});
  assembly_.layers.push_back(std::move(layer));
}

size_t ModelBuilder::declare(Parameter tensor, std::optional<size_t> tied) {
  if (tensor.layer.empty()) tensor.layer = layer().name;
  const std::optional<size_t> own = find(tensor.name);
  if (!own && !tied) {
    parameter_named_[tensor.name] = assembly_.parameters.size();
    assembly_.model.parameters.push_back(graph().add_input(tensor.name, {.shape = tensor.shape}));
    assembly_.parameters.push_back(std::move(tensor));
    return assembly_.parameters.size() - 1;
  }

  const size_t index = own ? *own : *tied;
  Parameter& shared = assembly_.parameters[index];
  if (!tied && shared.layer != tensor.layer) {
    refuse("has a tensor {}, and so has the layer {}\n  Rename one.", quote(tensor.name), quote(shared.layer));
  }
  if (shared.shape != tensor.shape) {
    refuse("needs a tensor of {}, but shares {}, which is {}", to_string(tensor.shape), quote(shared.name),
           to_string(shared.shape));
  }
  shared.is_table = shared.is_table && tensor.is_table;
  if (parameter_named_.emplace(tensor.name, index).second) shared.aliases.push_back(tensor.name);
  return index;
}

std::optional<size_t> ModelBuilder::find(const std::string& name) const {
  const auto found = parameter_named_.find(name);
  return found == parameter_named_.end() ? std::nullopt : std::optional(found->second);
}

void ModelBuilder::add_to_statistic(size_t tensor, ValueId term) {
  const auto [sum, is_first] = assembly_.statistics.emplace(tensor, term);
  if (!is_first) sum->second = ops::add(graph(), sum->second, term);
}

void ModelBuilder::mark_activation(ValueId input, ValueId output, LiveRange live) {
  assembly_.model.activations.push_back(
      {.layer = layer().name, .type = layer().type, .input = input, .output = output, .live = live});
}

void ModelBuilder::mark_product(ValueId a, ValueId b) {
  assembly_.multiplies_branches = true;
  std::vector<Activation>& all = assembly_.model.activations;
  const auto left = std::ranges::find(all, behind_views(graph(), a), &Activation::output);
  const auto right = std::ranges::find(all, behind_views(graph(), b), &Activation::output);
  if (left == all.end() || right == all.end() || !left->live.rectifies() || !right->live.rectifies()) return;
  right->multiplied_by = left - all.begin();
}

void ModelBuilder::mark_not_causal(std::string remedy) {
  if (pass() == Pass::decode) refuse("looks at later tokens, so the model cannot write text\n  {}", remedy);
  layer().causal_remedy = std::move(remedy);
}

void ModelBuilder::limit_context(int64_t positions) {
  int64_t& limit = assembly_.max_context;
  limit = limit == 0 ? positions : std::min(limit, positions);
}

ValueId ModelBuilder::add_cache(int64_t width) {
  return assembly_.model.caches.emplace_back(
      graph().add_input(layer().name + ".cache", {.shape = {batch(), request_.max_context, width}}));
}

}  // namespace lockstep
