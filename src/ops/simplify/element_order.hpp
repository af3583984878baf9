#pragma once

#include <optional>
#include <span>
#include <vector>

#include "lockstep/ops/primitives.hpp"
#include "lockstep/ops/tensor.hpp"

namespace lockstep::ops::rules {

/// Which elements of a base tensor another one holds, in its row-major order: a PyTorch view, but for its shape. So a
/// reshape leaves it as it is. Each function gives none where strides cannot express its result.
class ElementOrder {
 public:
  /// The base itself.
  explicit ElementOrder(int64_t elements) : ElementOrder({{{elements, 1}}}, 0) {}

  // `shape` is that of the op's input.
  std::optional<ElementOrder> after(const Permute& op, const Shape& shape) const;
  std::optional<ElementOrder> after(const Slice& op, const Shape& shape) const;
  static std::optional<ElementOrder> joined(std::span<const ElementOrder> parts, const Shape& shape, size_t axis);

  /// How many copies `taken_from` makes, 0 or 1. None unless it has each of the base's `elements` once.
  std::optional<int> copies(int64_t elements) const;
  Tensor taken_from(Tensor base, const Shape& shape) const;

 private:
  struct Axis {
    int64_t size;
    int64_t stride;
    bool operator==(const Axis&) const = default;
  };
  /// For each axis of a shape, the axes here that it is made of.
  using Groups = std::vector<std::vector<Axis>>;

  ElementOrder(const Groups& groups, int64_t offset);
  std::optional<Groups> grouped_as(const Shape& shape) const;
  /// Indices of `axes_`, outermost in the base first.
  std::vector<int> base_order() const;

  std::vector<Axis> axes_;  ///< As few as can be, outermost first.
  int64_t offset_;
};

}  // namespace lockstep::ops::rules
