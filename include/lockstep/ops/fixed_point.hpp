#pragma once

// Reproducible mode sums gradients as 64-bit integers, since their sum does not depend on order or grouping.
// Each tensor has a scale, a power of two.

#include <utility>

#include "lockstep/graph/op.hpp"
#include "lockstep/ops/step_records.hpp"

namespace lockstep::ops {

/// (flat gradients [n], scales f64 [segments], sums i64 [n], a `FixedPointRange` for each segment)
///   → (sums, ranges), both in place
/// Adds 1 to each count that holds for a segment. Unless it is `nonfinite` or `too_large`, adds its gradients times
/// its scale, taken in double precision and rounded to the nearest integer (ties to even), to its sums.
struct AddFixedPoint : NamedOp<AddFixedPoint> {
  static constexpr std::string_view name = "add_fixed_point";
  AddFixedPoint(std::vector<Segment> tensors, double largest) : segments(std::move(tensors)), limit(largest) {}
  std::vector<TensorType> infer(std::span<const TensorType> inputs) const override;
  std::optional<size_t> aliased_input(size_t output) const override { return 2 + output; }

  std::vector<Segment> segments;
  double limit;  ///< At most 2⁶², and low enough that all of a step's micro-batches cannot wrap a sum.
};

/// (sums i64 [n], scales, ranges, flat gradients [n]) → the gradients in place: float(double(sum) / scale).
/// Integers hide a NaN, so a segment with a `nonfinite` count is filled with NaN.
struct FromFixedPoint : NamedOp<FromFixedPoint> {
  static constexpr std::string_view name = "from_fixed_point";
  explicit FromFixedPoint(std::vector<Segment> tensors) : segments(std::move(tensors)) {}
  std::vector<TensorType> infer(std::span<const TensorType> inputs) const override;
  std::optional<size_t> aliased_input(size_t /*output*/) const override { return 3; }

  std::vector<Segment> segments;
};

}  // namespace lockstep::ops
