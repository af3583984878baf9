#include "runtime/step/routine.hpp"

namespace lockstep {

void Routine::add_graph(const Graph& graph, const std::vector<BoundValue>& bound, const CompileOptions& options) {
  std::vector<ValueId> values;
  std::vector<Address> addresses;
  for (const auto& [value, address] : bound) {
    values.push_back(value);
    addresses.push_back(address);
  }
  add_plan(compile(graph, values, *backend_, options), std::move(addresses));
}

void Routine::add_op(std::shared_ptr<const Op> op, const std::vector<Operand>& inputs,
                     const std::vector<Address>& outputs) {
  std::vector<TensorType> types;
  std::vector<Address> addresses;
  for (const auto& [type, address] : inputs) {
    types.push_back(type);
    addresses.push_back(address);
  }
  addresses.insert(addresses.end(), outputs.begin(), outputs.end());
  add_plan(compile_op(std::move(op), types, *backend_), std::move(addresses));
}

void Routine::add_plan(Plan plan, std::vector<Address> addresses) {
  scratch_.reserve(plan.scratch_bytes);
  plans_.push_back({.plan = std::move(plan), .addresses = std::move(addresses)});
}

void Routine::append_to(Program& program) const {
  for (const auto& [plan, addresses] : plans_) {
    std::vector<void*> pointers;
    pointers.reserve(addresses.size());
    for (const Address& address : addresses) pointers.push_back(address.get());
    program.add(plan, pointers, scratch_.get());
  }
}

}  // namespace lockstep
