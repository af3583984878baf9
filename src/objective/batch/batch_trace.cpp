#include "objective/batch/batch_trace.hpp"

#include <algorithm>
#include <cmath>
#include <utility>

#include "lockstep/ops/elementwise.hpp"
#include "lockstep/ops/primitives.hpp"
#include "lockstep/ops/scatter.hpp"

namespace lockstep::batch {
namespace {

constexpr const char* works_across = "works across the samples of the batch";
constexpr const char* uses_position = "depends on a sample's position in the batch";

template <typename... Ops>
bool is_a(const Node& node) {
  return ((node.op->kind() == Ops::name) || ...);
}

bool can_sum(const Node& node) {
  const auto* reduce = node.op->as<ops::Reduce>();
  return reduce != nullptr ? reduce->op == ops::ReduceOp::sum : is_a<ops::Matmul>(node);
}

bool are_alike(const Node& node, const Node& twin) {
  return node.op->kind() == twin.op->kind() && node.inputs.size() == twin.inputs.size() &&
         node.outputs.size() == twin.outputs.size();
}

std::optional<size_t> axis_of_index(const Node& node) {
  if (const auto* gather = node.op->as<ops::Gather>()) return gather->axis;
  if (const auto* scatter = node.op->as<ops::ScatterAdd>()) return scatter->axis;
  if (const auto* write = node.op->as<ops::Scatter>()) return write->axis;
  return std::nullopt;
}

}  // namespace

std::vector<ValueId> inputs_of(const Graph& graph) {
  std::vector<bool> computed(graph.values().size());
  for (const Node& node : graph.nodes()) {
    for (const ValueId output : node.outputs) computed[output] = true;
  }
  std::vector<ValueId> inputs;
  for (ValueId value = 0; value < computed.size(); ++value) {
    if (!computed[value]) inputs.push_back(value);
  }
  return inputs;
}

BatchTrace::BatchTrace(const BuildForward& build, bool training, const Pick& pick) {
  // A size that some other axis happens to have can spare a node. The sizes are primes, so that no reshape cuts them.
  if (!build_twins(build, training, pick, 5, 7) && !build_twins(build, training, pick, 11, 13)) {
    const auto differing = std::ranges::mismatch(nodes_, twins_, are_alike).in1;
    interaction_ = {.origin = (differing == nodes_.end() ? nodes_.back() : *differing).origin, .what = works_across};
    return;
  }
  trace_inputs();
  for (const Node& node : nodes_) {
    if (const Problem problem = trace(node)) {
      if (!interaction_) interaction_ = {.origin = node.origin, .what = *problem};
      return;
    }
    trace_whole_batch(node);
  }
  trace_gradients();
  is_complete_ = true;
}

std::optional<int> BatchTrace::power_of_batch(double small, double large) const {
  if (small == large || (std::isnan(small) && std::isnan(large))) return 0;
  const double power =
      std::log(large / small) / std::log(static_cast<double>(large_.batch) / static_cast<double>(small_.batch));
  // That lets an epsilon pass, as in `batch + 1e-8`.
  return std::abs(power - std::round(power)) < 1e-5 ? std::optional(static_cast<int>(std::lround(power)))
                                                    : std::nullopt;
}

bool BatchTrace::build_twins(const BuildForward& build, bool training, const Pick& pick, int64_t small, int64_t large) {
  small_ = build(small, training);
  large_ = build(large, training);
  result_ = pick(small_.values);
  nodes_ = live_nodes(small_.graph.nodes(), std::vector{result_});
  twins_ = live_nodes(large_.graph.nodes(), std::vector{pick(large_.values)});
  values_.assign(small_.graph.values().size(), {});
  return std::ranges::equal(nodes_, twins_, are_alike);
}

void BatchTrace::trace_inputs() {
  for (const std::vector<ValueId>* fields : {&small_.values.inputs, &small_.values.targets}) {
    for (const ValueId field : *fields) {
      values_[field] = {.stride = element_count(graph().shape(field)) / batch(), .grows = true, .of_samples = true};
    }
  }
  values_[small_.keys] = {.grows = true, .of_samples = true};
}

void BatchTrace::trace_gradients() {
  for (const ValueId weight : small_.trained_weights) values_[weight].trained = true;
  for (const Node& node : nodes_) {
    const bool passes = any_input(node, &ValueTrace::trained) && !node.op->stops_gradient();
    for (const ValueId output : node.outputs)
      values_[output].trained = passes && graph().values()[output].type.dtype == DType::f32;
  }
  std::vector<bool> reached(values_.size());
  reached[result_] = true;
  for (size_t index = nodes_.size(); index-- > 0;) {
    for (const ValueId output : nodes_[index].outputs) {
      values_[output].trained = values_[output].trained && reached[output];
      for (const ValueId input : nodes_[index].inputs) reached[input] = reached[input] || values_[output].trained;
    }
  }
}

bool BatchTrace::any_input(const Node& node, bool ValueTrace::* property) const {
  return std::ranges::any_of(node.inputs, [&](ValueId input) { return values_[input].*property; });
}

BatchTrace::Problem BatchTrace::trace(const Node& node) {
  for (const ValueId output : node.outputs) values_[output].of_samples = any_input(node, &ValueTrace::of_samples);
  if (Problem problem = trace_sizes(node)) return problem;
  if (values_[node.outputs.front()].is_sum) return std::nullopt;
  Problem problem = trace_strides(node);
  if (!reads_positions(node) && !is_a<ops::Constant>(node)) return problem;
  const Problem of_positions = trace_positions(node);
  return of_positions || axis_of_index(node) ? of_positions : problem;
}

BatchTrace::Problem BatchTrace::trace_sizes(const Node& node) {
  for (size_t output = 0; output < node.outputs.size(); ++output) {
    const int64_t small = element_count(graph().shape(node.outputs[output]));
    const int64_t large = element_count(large_.graph.shape(twin_of(node).outputs[output]));
    const std::optional<int> power = power_of_batch(static_cast<double>(small), static_cast<double>(large));
    if (power == 2) return "pairs each sample with every other one in the batch";
    if (power != 0 && power != 1) return works_across;
    values_[node.outputs[output]].grows = power == 1;
  }
  ValueTrace& result = values_[node.outputs.front()];
  if (result.grows == any_input(node, &ValueTrace::grows) || element_count(graph().shape(node.outputs.front())) == 0) {
    return std::nullopt;
  }
  if (result.grows) return is_a<ops::Elementwise, ops::Constant>(node) ? std::nullopt : Problem(uses_position);
  result.is_sum = can_sum(node);
  if (reads_positions(node)) return uses_position;
  // Any one copy of what was only expanded to the batch will do.
  return result.is_sum || !result.of_samples ? std::nullopt : Problem(works_across);
}

BatchTrace::Problem BatchTrace::trace_strides(const Node& node) {
  std::vector<SampleStride> strides(node.inputs.size());
  std::ranges::transform(node.inputs, strides.begin(), [&](ValueId input) { return of(input).stride; });
  const SampleFlow flow = follow_samples(graph(), node, strides, batch());
  for (size_t output = 0; output < node.outputs.size(); ++output) {
    ValueTrace& value = values_[node.outputs[output]];
    value.stride = flow.strides[output];
    if (value.stride || !value.grows || !value.of_samples) continue;
    // Random numbers, which have a stride once the batch is an axis of its own.
    const Shape shape = graph().shape(node.outputs[output]);
    const Shape larger = large_.graph.shape(twin_of(node).outputs[output]);
    const size_t axis = std::ranges::mismatch(shape, larger).in1 - shape.begin();
    if (axis < shape.size() && shape[axis] == batch()) value.stride = ops::split_at(shape, axis).inner;
  }
  return flow.mixes ? Problem(works_across) : std::nullopt;
}

BatchTrace::Problem BatchTrace::trace_positions(const Node& node) {
  ValueTrace& result = values_[node.outputs.front()];
  if (const auto* constant = node.op->as<ops::Constant>()) {
    const std::optional<Positions> positions = result.grows ? positions_in(*constant, batch()) : Positions{};
    if (!positions) return uses_position;
    result.position = positions->position;
    if (result.position.slope != 0) result.stride = positions->stride;
    return std::nullopt;
  }

  std::vector<Position> given(node.inputs.size());
  std::ranges::transform(node.inputs, given.begin(), [&](ValueId input) { return of(input).position; });
  std::optional<Position> position = given.front();
  if (const std::optional<size_t> axis = axis_of_index(node)) {
    const Position index = given.back();
    const ValueId indexed = is_a<ops::ScatterAdd>(node) ? node.outputs.front() : node.inputs.front();
    const int64_t stride = index.slope * ops::split_at(graph().shape(indexed), *axis).inner;
    if (!is_a<ops::Gather>(node)) result.stride = stride;
    if (!index.finds_own_sample(batch()) || !of(indexed).grows || of(indexed).stride.value_or(stride) != stride)
      return works_across;
  } else if (const auto* function = node.op->as<ops::Elementwise>()) {
    position = position_after(function->program, given, batch());
  } else if (!node.op->is_view() && !is_a<ops::Permute, ops::Slice>(node) && !node.op->stops_gradient()) {
    position.reset();
  }
  if (!position) return uses_position;
  if (position->slope != 0) result.position = *position;
  return std::nullopt;
}

bool BatchTrace::reads_positions(const Node& node) const {
  return std::ranges::any_of(node.inputs, [&](ValueId input) { return of(input).position.slope != 0; });
}

bool BatchTrace::has_batch_sized_number(const Node& node) const {
  const Op* twin = twin_of(node).op.get();
  if (const auto* constant = node.op->as<ops::Constant>()) {
    return !of(node.outputs.front()).grows && constant->bytes != dynamic_cast<const ops::Constant&>(*twin).bytes;
  }
  const auto* function = node.op->as<ops::Elementwise>();
  const auto is_same = [&](const ops::Instruction& a, const ops::Instruction& b) {
    return power_of_batch(a.immediate, b.immediate) == 0;
  };
  return function != nullptr &&
         !std::ranges::equal(function->program.instructions,
                             dynamic_cast<const ops::Elementwise&>(*twin).program.instructions, is_same);
}

void BatchTrace::trace_whole_batch(const Node& node) {
  const auto is_sum = [&](const Node* source) { return source != nullptr && of(source->outputs.front()).is_sum; };
  const Node* source = has_batch_sized_number(node) ? &node : nullptr;
  for (const ValueId& input : node.inputs) {
    const Node* earlier = of(input).whole_batch;
    // An index into the batch is checked against its size, and may count from its end.
    const bool is_index = axis_of_index(node) && &input == &node.inputs.back() && reads_positions(node);
    if (is_sum(earlier) ? !is_sum(source) : source == nullptr && !is_index) source = earlier;
  }
  const ValueTrace& result = of(node.outputs.front());
  const bool may_be_index = !is_sum(source) && graph().values()[node.outputs.front()].type.dtype != DType::f32;
  if (source != nullptr && !interaction_ && (result.is_sum || (result.grows && !may_be_index))) {
    interaction_ = {.origin = source->origin,
                    .what = is_sum(source) ? "sums over the batch, and each sample's values then depend on that sum"
                                           : "makes each sample's values depend on the size of the batch"};
  }
  for (const ValueId output : node.outputs) values_[output].whole_batch = result.is_sum ? &node : source;
}

}  // namespace lockstep::batch
