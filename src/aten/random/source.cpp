#include "aten/random/source.hpp"

#include <algorithm>
#include <map>
#include <optional>
#include <span>
#include <string_view>

#include "aten/random/nodes.hpp"

namespace lockstep::aten {
namespace {

std::optional<size_t> first_batch_axis(const pt2::TensorMeta& meta) {
  const auto found = std::ranges::find_if(meta.sizes, &pt2::Size::depends_on_batch);
  return found != meta.sizes.end() ? std::optional<size_t>(found - meta.sizes.begin()) : std::nullopt;
}

int64_t elements_after(const Shape& shape, size_t axis) {
  int64_t elements = 1;
  for (const int64_t size : std::span(shape).subspan(axis + 1)) elements *= size;
  return elements;
}

/// An axis that has the batch folded into it is [outer, batch, inner]. Its size does not tell `inner`, which is T in
/// `x.reshape(batch * T, -1)`, and 1 in `torch.cat([real, fake])`. So this follows the ops that made it.
class FoldedAxes {
 public:
  FoldedAxes(const pt2::Graph& graph, int64_t batch) : graph_(graph), batch_(batch) {}

  /// Of the first result of `last`, which has a batch axis.
  int64_t inner_size(const pt2::Node& last, const pt2::TensorMeta& result) {
    for (const pt2::Node& node : graph_.nodes) {
      if (&node == &last) break;
      for (const pt2::Argument& output : node.outputs) {
        note(node, output);
        if (const auto* list = output.as<pt2::Argument::List>()) {
          for (const pt2::Argument& element : *list) note(node, element);
        }
      }
    }
    return axis_of(last, result).value_or(Axis{}).inner;
  }

 private:
  struct Axis {
    int64_t size = 1;
    int64_t inner = 1;
    int64_t stride = 1;  ///< Of the whole axis, in row-major elements.
  };

  // With the samples outermost.
  std::optional<Axis> plain_axis(const pt2::TensorMeta& meta) const {
    const std::optional<size_t> axis = first_batch_axis(meta);
    if (!axis) return std::nullopt;
    const Shape shape = pt2::sizes_at(meta.sizes, batch_);
    return Axis{.size = shape[*axis], .inner = shape[*axis] / batch_, .stride = elements_after(shape, *axis)};
  }

  std::optional<Axis> known_axis(std::string_view tensor) const {
    const auto found = axes_.find(tensor);
    return found != axes_.end() ? found->second : plain_axis(graph_.meta(tensor));
  }

  std::optional<Axis> axis_of(const pt2::Node& node, const pt2::TensorMeta& result) const {
    std::optional<Axis> axis = plain_axis(result);
    if (!axis || axis->inner <= 1 || axis->stride == 0) return axis;
    for (const std::string_view input : nodes::tensors_of(node)) {
      const std::optional<Axis> source = known_axis(input);
      if (!source) continue;
      int64_t inner = source->inner;
      if (nodes::calls(node, "view _unsafe_view view_as reshape reshape_as flatten unflatten ravel")) {
        inner = source->inner * source->stride / axis->stride;
      } else if (nodes::calls(node, "repeat_interleave")) {
        inner = source->inner * axis->size / std::max<int64_t>(source->size, 1);
      } else if (source->size != axis->size &&
                 !nodes::calls(node, "cat concat concatenate vstack repeat tile chunk split slice narrow")) {
        continue;
      }
      if (inner > 0 && axis->inner % inner == 0) axis->inner = inner;
      break;
    }
    return axis;
  }

  void note(const pt2::Node& node, const pt2::Argument& output) {
    const auto* tensor = output.as<pt2::Argument::TensorName>();
    if (tensor != nullptr) axes_[tensor->name] = axis_of(node, graph_.meta(tensor->name));
  }

  const pt2::Graph& graph_;
  int64_t batch_;
  std::map<std::string_view, std::optional<Axis>> axes_;
};

}  // namespace

ops::RandomSource random_source(Call& call, int64_t stride) {
  return {.keys = call.sample_keys(), .op = call.number_in_program(), .stride = stride};
}

ops::RandomSource result_source(Call& call) { return result_source(call, call.result_shape()); }

ops::RandomSource result_source(Call& call, const Shape& shape, size_t axes) {
  const pt2::TensorMeta& result = call.result_meta();
  const std::optional<size_t> axis = first_batch_axis(result);
  if (!axis || *axis >= std::min(axes, shape.size())) return {.keys = call.step_key(), .op = call.number_in_program()};
  const bool is_folded = call.batch() > 1 && !result.sizes[*axis].is_batch();
  const int64_t inner = is_folded ? FoldedAxes(call.program_graph(), call.batch()).inner_size(call.node(), result) : 1;
  const int64_t stride = inner * elements_after(shape, *axis);
  return random_source(call, stride * call.batch() == element_count(shape) ? 0 : stride);
}

}  // namespace lockstep::aten
