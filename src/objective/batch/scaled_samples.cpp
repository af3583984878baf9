#include "objective/batch/scaled_samples.hpp"

#include <algorithm>
#include <cmath>
#include <set>

#include "lockstep/ops/elementwise.hpp"
#include "objective/batch/terms.hpp"

namespace lockstep::batch {
namespace {

/// What a value is in proportion to.
struct Degree {
  int power = 0;         ///< Of the batch's size.
  bool is_zero = false;  ///< Or an epsilon. It goes with any power.
};

using MaybeDegree = std::optional<Degree>;

MaybeDegree common_degree(std::span<const Degree> degrees) {
  Degree common{.is_zero = true};
  for (const Degree& degree : degrees) {
    if (degree.is_zero) continue;
    if (!common.is_zero && common.power != degree.power) return std::nullopt;
    common = degree;
  }
  return common;
}

MaybeDegree degree_of_function(const BatchTrace& trace, const ops::ScalarProgram& function,
                               const ops::ScalarProgram& twin, std::span<const Degree> inputs) {
  using ops::ScalarOp;
  constexpr double epsilon = 1e-5;
  std::vector<Degree> x;
  for (size_t index = 0; index < function.instructions.size(); ++index) {
    const ops::Instruction& leaf = function.instructions[index];
    if (leaf.op == ScalarOp::input) x.push_back(inputs[leaf.operands[0]]);
    if (leaf.op != ScalarOp::constant) continue;
    const std::optional<int> power = trace.power_of_batch(leaf.immediate, twin.instructions.at(index).immediate);
    if (!power) return std::nullopt;
    x.push_back({.power = *power, .is_zero = *power == 0 && std::abs(leaf.immediate) <= epsilon});
  }
  const ops::Instruction& last = function.instructions.back();
  const bool of_floats = last.dtype == DType::f32;
  if (last.op == ScalarOp::mul) return Degree{x[0].power + x[1].power};
  if (last.op == ScalarOp::div && of_floats) return Degree{x[0].power - x[1].power};
  if (last.op == ScalarOp::where) return x[0].power == 0 ? common_degree(std::span(x).subspan(1)) : std::nullopt;
  const MaybeDegree common = common_degree(x);
  if (!common) return std::nullopt;
  const std::set keeping{ScalarOp::input, ScalarOp::constant, ScalarOp::neg,     ScalarOp::abs,
                         ScalarOp::add,   ScalarOp::sub,      ScalarOp::minimum, ScalarOp::maximum};
  if (keeping.contains(last.op) || (last.op == ScalarOp::cast && of_floats)) return common;
  const bool compares = last.op >= ScalarOp::equal && last.op < ScalarOp::where;
  return compares || common->power == 0 ? MaybeDegree(Degree{}) : std::nullopt;
}

// Any other op might be the model's own work, which is not to be done twice.
MaybeDegree degree_after(const BatchTrace& trace, const Node& node, std::span<const Degree> inputs) {
  if (const auto* function = node.op->as<ops::Elementwise>()) {
    const auto& twin = dynamic_cast<const ops::Elementwise&>(*trace.twin_of(node).op);
    return degree_of_function(trace, function->program, twin.program, inputs);
  }
  if (only_adds_and_moves(*node.op)) return common_degree(inputs);
  return trace.of(node.outputs.front()).whole_batch == nullptr ? MaybeDegree(Degree{}) : std::nullopt;
}

}  // namespace

std::optional<std::map<ValueId, int>> powers_within_sums(const BatchTrace& trace) {
  std::vector<MaybeDegree> degrees(trace.graph().values().size(), Degree{});
  std::map<ValueId, int> powers;
  for (const Node& node : trace.nodes()) {
    const ValueTrace& result = trace.of(node.outputs.front());
    const bool reads_batch =
        std::ranges::any_of(node.inputs, [&](ValueId input) { return trace.of(input).whole_batch != nullptr; });
    std::vector<Degree> given;
    for (const ValueId input : node.inputs) {
      if (const MaybeDegree known = degrees[input]) given.push_back(*known);
    }
    MaybeDegree degree = given.size() == node.inputs.size() ? degree_after(trace, node, given) : std::nullopt;
    if (result.whole_batch == nullptr && !degree) degree = Degree{};
    if (result.is_sum) {
      // A count that needs another would take a second round of counting.
      if (reads_batch && (!degree || !result.trained)) return std::nullopt;
      powers[node.outputs.front()] = degree.value_or(Degree{}).power;
      degree = result.trained ? std::nullopt : MaybeDegree(Degree{});
    }
    for (const ValueId output : node.outputs) degrees[output] = degree;
  }
  return powers;
}

std::vector<ops::Tensor> with_replaced(std::span<const ops::Tensor> results, std::map<ValueId, ValueId> replacements) {
  if (results.empty()) return {};
  Graph& graph = results.front().graph();
  std::vector<ValueId> ids = ops::ids_of(results);
  const auto replace = [&](std::span<ValueId> values) {
    bool has_changed = false;
    for (ValueId& value : values) {
      const auto found = replacements.find(value);
      if (found == replacements.end()) continue;
      value = found->second;
      has_changed = true;
    }
    return has_changed;
  };
  for (Node& node : live_nodes(graph.nodes(), ids)) {
    if (!replace(node.inputs)) continue;
    const std::vector<ValueId> outputs = graph.add_node(node.op, node.inputs);
    for (size_t output = 0; output < outputs.size(); ++output) replacements[node.outputs[output]] = outputs[output];
  }
  replace(ids);
  return ops::tensors_of(graph, ids);
}

}  // namespace lockstep::batch
