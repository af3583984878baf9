#include "lockstep/graph/graph.hpp"

namespace lockstep {

std::string to_string(const Origin& origin) {
  return (origin.backward ? "backward, " : "forward, ") + origin.layer + " (" + origin.type + ")";
}

ValueId Graph::add_input(std::string name, TensorType type) {
  values_.push_back({.type = std::move(type), .name = std::move(name)});
  return values_.size() - 1;
}

std::vector<ValueId> Graph::add_node(std::shared_ptr<const Op> op, std::vector<ValueId> inputs) {
  std::vector<TensorType> input_types;
  input_types.reserve(inputs.size());
  for (const ValueId input : inputs) input_types.push_back(values_.at(input).type);

  std::vector<ValueId> outputs;
  for (TensorType& type : op->infer(input_types)) {
    outputs.push_back(values_.size());
    values_.push_back(
        {.type = std::move(type), .name = origin_.layer + (origin_.backward ? ".grad_input" : ".output")});
  }
  nodes_.push_back({.op = std::move(op), .inputs = std::move(inputs), .outputs = outputs, .origin = origin_});
  return outputs;
}

}  // namespace lockstep
