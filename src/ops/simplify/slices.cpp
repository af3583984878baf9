#include "ops/simplify/slices.hpp"

#include <algorithm>

#include "lockstep/ops/primitives.hpp"
#include "lockstep/ops/split.hpp"

namespace lockstep::ops {

SliceJoiner::SliceJoiner(const Graph& graph) {
  for (const Node& node : graph.nodes()) {
    const auto* op = node.op->as<Slice>();
    if (op == nullptr || op->step != 1 || op->size == 0) continue;
    ValueId base = node.inputs.front();
    const TensorType& type = graph.values()[base].type;
    if (type.dtype != DType::f32) continue;
    for (const Node* view = graph.producer(base); view != nullptr && view->op->is_view(); view = graph.producer(base)) {
      base = view->inputs.front();
    }
    Group& group = groups_[{base, type.shape, op->axis}];
    group.ranges.emplace(op->begin, op->begin + op->size);
    group_of_[node.outputs.front()] = &group;
  }
  const auto overlap = [](const auto& left, const auto& right) { return left.second > right.first; };
  for (auto& [key, group] : groups_) {
    if (group.ranges.size() < 3 || std::ranges::adjacent_find(group.ranges, overlap) != group.ranges.end()) {
      group.ranges.clear();
    }
  }
}

Tensor SliceJoiner::operator()(const Node& node, Tensor y) {
  const auto found = group_of_.find(node.outputs.front());
  if (found == group_of_.end() || found->second->ranges.empty()) return y;
  const Slice& op = *node.op->as<Slice>();
  Group& group = *found->second;
  if (group.parts.empty()) {
    const Tensor x(y.graph(), y.graph().producer(y.id())->inputs.front());
    // What lies between the ranges makes parts too, which nothing reads.
    std::set<int64_t> cuts{0, x.shape()[op.axis]};
    for (const auto& [begin, end] : group.ranges) cuts.insert({begin, end});
    const std::vector<int64_t> bounds(cuts.begin(), cuts.end());
    std::vector<int64_t> sizes(bounds.size() - 1);
    for (size_t part = 0; part < sizes.size(); ++part) sizes[part] = bounds[part + 1] - bounds[part];
    auto begin = bounds.begin();
    for (const Tensor part : split(x, static_cast<int>(op.axis), sizes)) group.parts.emplace(*begin++, part);
  }
  return group.parts.at(op.begin);
}

}  // namespace lockstep::ops
