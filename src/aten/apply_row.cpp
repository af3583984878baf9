#include "aten/apply_row.hpp"

#include <algorithm>
#include <span>

#include "aten/dtypes.hpp"
#include "lockstep/aten/op_name.hpp"
#include "lockstep/core/error.hpp"
#include "lockstep/ops/primitives.hpp"
#include "lockstep/ops/shapes.hpp"

namespace lockstep::aten {
namespace {

/// The strides of its axes that have several elements, with those that could be one axis merged.
std::vector<std::pair<int64_t, int64_t>> memory_runs(const pt2::TensorMeta& meta, int64_t batch) {
  std::vector<std::pair<int64_t, int64_t>> runs;
  for (size_t axis = 0; axis < meta.sizes.size(); ++axis) {
    const int64_t size = meta.sizes[axis].at(batch);
    const int64_t stride = meta.strides.at(axis).at(batch);
    if (size == 1) continue;
    if (!runs.empty() && runs.back().second == element_count({size, stride})) {
      runs.back() = {element_count({runs.back().first, size}), stride};
    } else {
      runs.emplace_back(size, stride);
    }
  }
  return runs;
}

class RowApplication {
 public:
  RowApplication(Scope& scope, const pt2::Node& node, const Row& row)
      : scope_(scope),
        variables_(scope.context().variables),
        row_(row),
        call_(scope, node),
        results_(flattened(node.outputs)) {}

  void run() {
    // The nodes that bring a view up to date are not the row's.
    if (row_.aliasing == Aliasing::view_if_only_moved) variables_.read(scope_.variable(source_of(0)));
    const size_t first_node = call_.graph().nodes().size();
    const std::vector<Tensor> values = compute();
    for (size_t index = 0; index < results_.size(); ++index) {
      const bool is_computed = index < values.size() && results_[index]->as<pt2::Argument::TensorName>() != nullptr;
      scope_.bind(*results_[index],
                  is_computed ? Binding(place(index, values[index], first_node)) : LeftOut{&call_.node(), index});
    }
  }

 private:
  std::vector<Tensor> compute() {
    const auto is_empty = [&](const pt2::Argument* result) {
      return result->as<pt2::Argument::TensorName>() != nullptr &&
             element_count(scope_.shape(scope_.meta(*result))) == 0;
    };
    if (results_.empty()) refuse("has no result");
    if (std::ranges::all_of(results_, is_empty)) {
      std::vector<Tensor> values;
      values.reserve(results_.size());
      for (size_t i = 0; i < results_.size(); ++i) values.push_back(ops::full(call_.graph(), call_.result_shape(i), 0));
      return values;
    }
    const bool gives_integers =
        results_.front()->as<pt2::Argument::TensorName>() != nullptr && call_.result_dtype() != DType::f32;
    std::vector<Tensor> values =
        gives_integers ? scope_.context().integers.translate(call_, row_) : row_.translate(call_).tensors;
    call_.check_all_read();
    return values;
  }

  /// The argument whose memory a result may share.
  const pt2::Argument& source_of(size_t result) const {
    for (const char* name : {"self", "input"}) {
      if (const pt2::Argument* argument = call_.find(name)) return *argument;
    }
    return *tensor_arguments().at(result);
  }

  Arguments tensor_arguments() const {
    Arguments all = flattened_inputs(call_.node());
    std::erase_if(all, [](const pt2::Argument* each) { return each->as<pt2::Argument::TensorName>() == nullptr; });
    return all;
  }

  bool is_view(size_t result, size_t first_node) {
    if (row_.aliasing == Aliasing::view_if_possible) return keeps_addresses(result);
    if (row_.aliasing != Aliasing::view_if_only_moved) return row_.aliasing == Aliasing::view;
    const auto moves = [](const Node& node) {
      const std::string_view kind = node.op->kind();
      return node.op->is_view() || kind == ops::Permute::name || kind == ops::Slice::name;
    };
    return tensor_arguments().size() == 1 &&
           std::ranges::all_of(std::span(call_.graph().nodes()).subspan(first_node), moves);
  }

  /// Whether the result has its source's elements, in the same order and at the same addresses. At a batch of 1 more
  /// would have, but a graph must do at every size what it does to the whole batch.
  bool keeps_addresses(size_t result) const {
    const int64_t batch = std::max<int64_t>(call_.batch(), 2);
    const pt2::TensorMeta& source = scope_.meta(source_of(result));
    const pt2::TensorMeta& meta = call_.result_meta(result);
    return source.dtype == meta.dtype && memory_runs(source, batch) == memory_runs(meta, batch);
  }

  Variable place(size_t result, Tensor value, size_t first_node) {
    const pt2::TensorMeta& meta = call_.result_meta(result);
    if (value.shape() != call_.result_shape(result)) {
      refuse("gives {} here, but {} in the archive", to_string(value.shape()), to_string(call_.result_shape(result)));
    }
    warn_of_other_dtype(call_, meta.dtype);
    if (value.numel() == 0) return variables_.add(cast(value, graph_dtype(meta.dtype)));

    if (is_view(result, first_node)) {
      return variables_.add_view(scope_.variable(source_of(result)), in_grad_mode(value), first_node);
    }
    if (row_.aliasing == Aliasing::self_if_unchanged && keeps_addresses(result) && !call_.flag("copy", false)) {
      const Variable self = scope_.variable(source_of(result));
      if (variables_.read(self).id() == value.id()) return self;
    }

    value = stored_as(value, meta.dtype);
    const pt2::Argument* target = OpName(call_.node().target).is_in_place() ? &source_of(result) : call_.find("out");
    // An `out` without elements is resized.
    if (target == nullptr || element_count(scope_.shape(scope_.meta(*target))) == 0) {
      return variables_.add(in_grad_mode(value));
    }
    const Variable written = scope_.variable(*target);
    // Under `no_grad`, a write changes a tensor's values and leaves its history.
    variables_.write(written, scope_.grad_enabled() ? value : with_gradient_of(value, variables_.read(written)));
    return written;
  }

  Tensor in_grad_mode(Tensor value) const {
    return scope_.grad_enabled() || value.dtype() != DType::f32 ? value : detach(value);
  }

  Scope& scope_;
  Variables& variables_;
  const Row& row_;
  Call call_;
  Arguments results_;
};

}  // namespace

void apply_row(Scope& scope, const pt2::Node& node, const Row& row) { RowApplication(scope, node, row).run(); }

}  // namespace lockstep::aten
