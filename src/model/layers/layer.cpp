#include "model/layers/layer.hpp"

#include <map>

#include "lockstep/core/error.hpp"
#include "lockstep/ops/reshape.hpp"

namespace lockstep {
namespace {

void check_dtype(const Layer& layer, DType dtype) {
  if (dtype == DType::i32 && !layer.build.reads_ids) {
    refuse("needs numbers, but gets ids, such as tokens\n  Put an embedding layer before it.");
  }
  if (dtype != DType::i32 && layer.build.reads_ids) {
    refuse(
        "needs ids, but gets numbers\n  It must read the data itself: text, tokens, a table's \"text\" column, edges "
        "or an npy of integers.");
  }
}

}  // namespace

size_t LayerContext::declare(Parameter tensor) const {
  const std::optional<size_t> tied = tied_tensor(tensor.name);
  tensor.name = layer_.name + "." + tensor.name;
  return model_.declare(std::move(tensor), tied);
}

std::optional<Shape> LayerContext::tied_weight() const {
  const std::optional<size_t> weight = tied_tensor("weight");
  return weight ? std::optional(model_.parameter(*weight).shape) : std::nullopt;
}

ValueId LayerContext::reshape(ValueId x, const Shape& shape) const {
  return graph().shape(x) == shape ? x : graph().add(ops::Reshape(shape), {x});
}

std::optional<size_t> LayerContext::tied_tensor(const std::string& name) const {
  return layer_.tied_to ? model_.find(*layer_.tied_to + "." + name) : std::nullopt;
}

ValueId run_layers(ModelBuilder& model, std::span<const Layer> layers) {
  std::map<std::string, ValueId> outputs;
  ValueId last = 0;
  for (size_t index = 0; index < layers.size(); ++index) {
    const Layer& layer = layers[index];
    model.begin_layer({.name = layer.name, .type = layer.type, .key = layer.key});
    std::vector<ValueId> inputs;
    inputs.reserve(layer.inputs.size());
    for (const std::string& name : layer.inputs) {
      inputs.push_back(outputs.contains(name) ? outputs.at(name) : model.input(name));
    }
    if (inputs.empty()) inputs.push_back(index > 0 ? last : model.input(default_input_name));
    for (const ValueId input : inputs) check_dtype(layer, model.graph().values()[input].type.dtype);
    if (layer.mixes_tokens) model.require_fixed_lengths();
    const bool is_head = index + 1 == layers.size() && layer.type == "linear";
    if (is_head) inputs.front() = model.scored_tokens(inputs.front());

    LayerContext context(model, layer, index, inputs);
    last = outputs[layer.name] = layer.build(context, inputs.front());
  }
  return last;
}

}  // namespace lockstep
