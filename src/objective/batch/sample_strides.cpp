#include "objective/batch/sample_strides.hpp"

#include <algorithm>

#include "lockstep/ops/batch_norm.hpp"
#include "lockstep/ops/concat.hpp"
#include "lockstep/ops/conv2d.hpp"
#include "lockstep/ops/dropout.hpp"
#include "lockstep/ops/elementwise.hpp"
#include "lockstep/ops/loss.hpp"
#include "lockstep/ops/pointwise.hpp"
#include "lockstep/ops/primitives.hpp"
#include "lockstep/ops/scatter.hpp"

namespace lockstep::batch {
namespace {

template <typename... Ops>
bool is_one_of(const Op& op) {
  return ((op.kind() == Ops::name) || ...);
}

struct BatchAxis {
  size_t axis = 0;
  int64_t step = 1;  ///< How many positions of that axis go from one sample to the next.
};

/// None if a reshape has cut the batch across two axes.
std::optional<BatchAxis> batch_axis(const Shape& shape, int64_t stride, int64_t batch) {
  int64_t inner = 1;
  for (size_t axis = shape.size(); axis-- > 0 && inner > 0; inner *= shape[axis]) {
    if (stride % inner == 0 && (inner * shape[axis]) % (stride * batch) == 0) return BatchAxis{axis, stride / inner};
  }
  return std::nullopt;
}

/// The axis of a node's first output that `axis` of an input becomes. None if the node works along that axis.
using OutputAxis = std::optional<size_t>;

OutputAxis unless(bool works_along_it, size_t axis) { return works_along_it ? std::nullopt : OutputAxis(axis); }

OutputAxis through_matmul(const ops::Matmul& op, size_t input, size_t axis, size_t rank) {
  if (axis + 2 < rank) return axis;
  const bool is_last = (axis + 1 == rank) != (input == 0 ? op.transpose_a : op.transpose_b);
  return input == 0 ? unless(is_last, rank - 2) : unless(!is_last, rank - 1);
}

// Whole batches may be joined and taken apart again, as a discriminator does with real and fake samples.
template <typename Move>
bool moves_whole_batches(const Move& op, int64_t period) {
  return op.step == 1 && op.begin % period == 0 && op.size % period == 0;
}

/// `period` is how many positions of that axis hold each sample once.
OutputAxis output_axis(const Graph& graph, const Node& node, size_t input, size_t axis, int64_t period) {
  const Op* op = node.op.get();
  const Shape from = graph.shape(node.inputs[input]);
  const Shape to = graph.shape(node.outputs.front());
  if (is_one_of<ops::Elementwise>(*op)) return axis + to.size() - from.size();
  if (const auto* reduce = op->as<ops::Reduce>()) {
    return unless(axis >= reduce->axis && axis < reduce->axis + reduce->count, axis);
  }
  if (const auto* matmul = op->as<ops::Matmul>()) return through_matmul(*matmul, input, axis, from.size());
  if (const auto* permute = op->as<ops::Permute>()) {
    return std::ranges::find(permute->axes, axis) - permute->axes.begin();
  }
  if (const auto* slice = op->as<ops::Slice>()) {
    return unless(axis == slice->axis && !moves_whole_batches(*slice, period), axis);
  }
  if (const auto* pad = op->as<ops::Pad>()) {
    return unless(axis == pad->axis && !moves_whole_batches(*pad, period), axis);
  }
  if (const auto* gather = op->as<ops::Gather>()) return unless(input == 0 && axis == gather->axis, axis);
  if (const auto* scatter = op->as<ops::ScatterAdd>()) return unless(axis == scatter->axis, axis);
  if (const auto* write = op->as<ops::Scatter>()) return unless(axis == write->axis, axis);
  if (const auto* softmax = op->as<ops::Softmax>()) return unless(axis == softmax->axis, axis);
  if (const auto* cumsum = op->as<ops::Cumsum>()) return unless(axis == cumsum->axis, axis);
  if (const auto* argsort = op->as<ops::Argsort>()) return unless(axis == argsort->axis, axis);
  return unless(axis != 0 || to.empty() || to.front() != from.front(), 0);
}

SampleStride through_cross_entropy(const ops::CrossEntropy& op, const Shape& logits, size_t input, int64_t stride,
                                   int64_t batch) {
  constexpr int64_t columns = sizeof(ops::LossTerm) / sizeof(float);
  if (input == 1) return stride * columns;
  const ops::AxisSplit split = ops::split_at(logits, op.options.channels_are_classes ? 1 : logits.size() - 1);
  if (split.inner % (stride * batch) == 0) return stride * columns;
  return stride % (split.size * split.inner) == 0 ? SampleStride(stride / split.size * columns) : std::nullopt;
}

/// Whether each sample has groups of its own in a convolution, as in one whose filters come from the sample.
bool has_own_groups(const Op& op, const Shape& from, size_t input, int64_t stride, int64_t batch) {
  const auto* plain = op.as<ops::Conv2d>();
  const auto* transposed = op.as<ops::Conv2dInputGradient>();
  if (plain == nullptr && transposed == nullptr) return false;
  const ops::AxisSplit channels = ops::split_at(from, input == 0 ? 1 : 0);
  return (plain != nullptr ? plain->convolution : transposed->convolution).groups % batch == 0 &&
         stride * batch == channels.size * channels.inner;
}

/// The stride that one input's samples have in the first output. None if the node mixes them.
SampleStride stride_through(const Graph& graph, const Node& node, size_t input, int64_t stride, int64_t batch) {
  const Shape from = graph.shape(node.inputs[input]);
  const Shape to = graph.shape(node.outputs.front());
  const bool keeps_places =
      node.op->is_view() ||
      is_one_of<ops::Elementwise, ops::Pointwise, ops::Dropout, ops::BatchNorm, ops::BatchNormInference>(*node.op);
  if (keeps_places && element_count(from) == element_count(to)) return stride;
  if (const auto* loss = node.op->as<ops::CrossEntropy>()) {
    return through_cross_entropy(*loss, graph.shape(node.inputs.front()), input, stride, batch);
  }
  if (has_own_groups(*node.op, from, input, stride, batch)) return element_count(to) / to.front() / batch;
  const std::optional<BatchAxis> place = batch_axis(from, stride, batch);
  const OutputAxis axis = place ? output_axis(graph, node, input, place->axis, place->step * batch) : std::nullopt;
  return place && axis ? SampleStride(place->step * ops::split_at(to, *axis).inner) : std::nullopt;
}

std::optional<SampleFlow> through_decomposition(const Graph& graph, const Node& node,
                                                std::span<const SampleStride> inputs, int64_t batch) {
  if (is_one_of<ops::Pointwise, ops::Scatter>(*node.op)) return std::nullopt;
  Graph parts;
  std::vector<ValueId> ids;
  for (const TensorType& type : graph.types(node.inputs)) ids.push_back(parts.add_input({}, type));
  const std::vector<ValueId> results = node.op->decompose(parts, ids);
  if (results.empty()) return std::nullopt;

  std::vector<SampleStride> strides(inputs.begin(), inputs.end());
  strides.resize(parts.values().size());
  SampleFlow flow;
  for (const Node& part : live_nodes(parts.nodes(), results)) {
    std::vector<SampleStride> given(part.inputs.size());
    std::ranges::transform(part.inputs, given.begin(), [&](ValueId input) { return strides[input]; });
    const SampleFlow step = follow_samples(parts, part, given, batch);
    for (size_t output = 0; output < part.outputs.size(); ++output)
      strides[part.outputs[output]] = step.strides[output];
    flow.mixes = flow.mixes || step.mixes;
  }
  for (const ValueId result : results) flow.strides.push_back(strides[result]);
  return flow;
}

// As in `cat([a.flatten(), b.flatten()]).mean()`. No stride says where the samples then lie. Taking them to be in order
// lets later ops along that axis be noticed.
SampleStride after_joining_unlike_batches(const Graph& graph, const Node& node, std::span<const SampleStride> inputs,
                                          int64_t batch) {
  const auto* concat = node.op->as<ops::Concat>();
  if (concat == nullptr) return std::nullopt;
  for (size_t input = 0; input < inputs.size(); ++input) {
    const SampleStride stride = inputs[input];
    const std::optional<BatchAxis> place =
        stride ? batch_axis(graph.shape(node.inputs[input]), *stride, batch) : std::nullopt;
    if (!place || place->axis != concat->axis) return std::nullopt;
  }
  const ops::AxisSplit split = ops::split_at(graph.shape(node.outputs.front()), concat->axis);
  return split.size / batch * split.inner;
}

}  // namespace

SampleFlow follow_samples(const Graph& graph, const Node& node, std::span<const SampleStride> inputs, int64_t batch) {
  SampleFlow flow{.strides = std::vector<SampleStride>(node.outputs.size())};
  if (std::ranges::none_of(inputs, &SampleStride::has_value)) return flow;
  if (graph.values()[node.outputs.front()].type.elements() == 0) return flow;
  if (const std::optional<SampleFlow> of_parts = through_decomposition(graph, node, inputs, batch)) {
    const SampleStride joined =
        of_parts->mixes ? after_joining_unlike_batches(graph, node, inputs, batch) : std::nullopt;
    return joined ? SampleFlow{.strides = {joined}} : *of_parts;
  }

  // Such an op's later outputs are for its backward pass.
  SampleStride& result = flow.strides.front();
  for (size_t input = 0; input < inputs.size(); ++input) {
    const SampleStride given = inputs[input];
    if (!given) continue;
    const SampleStride stride = stride_through(graph, node, input, *given, batch);
    flow.mixes = flow.mixes || !stride || (result && result != stride);
    if (!result) result = stride;
  }
  return flow;
}

}  // namespace lockstep::batch
