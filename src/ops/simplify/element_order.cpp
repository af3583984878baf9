#include "ops/simplify/element_order.hpp"

#include <algorithm>
#include <functional>
#include <numeric>

namespace lockstep::ops::rules {

ElementOrder::ElementOrder(const Groups& groups, int64_t offset) : offset_(offset) {
  for (const std::vector<Axis>& group : groups) {
    for (const Axis& axis : group) {
      if (axis.size == 1) continue;
      if (!axes_.empty() && axes_.back().stride == axis.size * axis.stride) {
        axes_.back() = {axes_.back().size * axis.size, axis.stride};
      } else {
        axes_.push_back(axis);
      }
    }
  }
}

std::optional<ElementOrder::Groups> ElementOrder::grouped_as(const Shape& shape) const {
  std::vector<Axis> left(axes_.rbegin(), axes_.rend());
  Groups groups;
  for (int64_t size : shape) {
    std::vector<Axis>& group = groups.emplace_back();
    while (size > 1) {
      Axis& next = left.back();
      const int64_t taken = std::min(size, next.size);
      if (size % taken != 0 || next.size % taken != 0) return std::nullopt;
      size /= taken;
      next.size /= taken;
      group.push_back({taken, next.stride * next.size});
      if (next.size == 1) left.pop_back();
    }
  }
  return groups;
}

std::optional<ElementOrder> ElementOrder::after(const Permute& op, const Shape& shape) const {
  const std::optional<Groups> groups = grouped_as(shape);
  if (!groups) return std::nullopt;
  Groups permuted;
  for (const size_t axis : op.axes) permuted.push_back((*groups)[axis]);
  return ElementOrder(permuted, offset_);
}

std::optional<ElementOrder> ElementOrder::after(const Slice& op, const Shape& shape) const {
  std::optional<Groups> groups = grouped_as(shape);
  if (!groups || (*groups)[op.axis].size() != 1) return std::nullopt;
  Axis& axis = (*groups)[op.axis].front();
  const int64_t offset = offset_ + (op.begin * axis.stride);
  axis = {op.size, axis.stride * op.step};
  return ElementOrder(*groups, offset);
}

std::optional<ElementOrder> ElementOrder::joined(std::span<const ElementOrder> parts, const Shape& shape, size_t axis) {
  const ElementOrder& first = parts.front();
  const Axis across{std::ssize(parts), parts.size() > 1 ? parts[1].offset_ - first.offset_ : 0};
  for (int64_t i = 0; i < across.size; ++i) {
    if (parts[i].axes_ != first.axes_ || parts[i].offset_ != first.offset_ + (i * across.stride)) return std::nullopt;
  }
  std::optional<Groups> groups = first.grouped_as(shape);
  if (!groups) return std::nullopt;
  (*groups)[axis].insert((*groups)[axis].begin(), across);
  return ElementOrder(*groups, first.offset_);
}

std::vector<int> ElementOrder::base_order() const {
  std::vector<int> order(axes_.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::sort(order, std::greater(), [&](int axis) { return axes_[axis].stride; });
  return order;
}

std::optional<int> ElementOrder::copies(int64_t elements) const {
  if (offset_ != 0 || axes_.size() > max_rank) return std::nullopt;
  for (const int axis : base_order()) {
    if (axes_[axis].size * axes_[axis].stride != elements) return std::nullopt;
    elements = axes_[axis].stride;
  }
  return elements == 1 ? std::optional(axes_.size() > 1 ? 1 : 0) : std::nullopt;
}

Tensor ElementOrder::taken_from(Tensor base, const Shape& shape) const {
  if (axes_.size() <= 1) return reshape(base, shape);
  Shape split;
  std::vector<int> dims(axes_.size());
  for (const int axis : base_order()) {
    dims[axis] = static_cast<int>(split.size());
    split.push_back(axes_[axis].size);
  }
  return reshape(permute(reshape(base, split), dims), shape);
}

}  // namespace lockstep::ops::rules
