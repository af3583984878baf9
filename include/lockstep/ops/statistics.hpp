#pragma once

#include <utility>

#include "lockstep/graph/op.hpp"
#include "lockstep/ops/step_records.hpp"

namespace lockstep::ops {

/// (loss terms [rows, 4], `LossSums`) → the loss sums in place, with the terms added in double precision.
struct AddToLossSums : NamedOp<AddToLossSums> {
  static constexpr std::string_view name = "add_to_loss_sums";
  std::vector<TensorType> infer(std::span<const TensorType> inputs) const override;
  std::optional<size_t> aliased_input(size_t /*output*/) const override { return 1; }
};

/// (values [n], `LossSums`) → the loss sums in place, with `nonfinite` set to 1 if a value is NaN or infinite.
struct CheckFinite : NamedOp<CheckFinite> {
  static constexpr std::string_view name = "check_finite";
  std::vector<TensorType> infer(std::span<const TensorType> inputs) const override;
  std::optional<size_t> aliased_input(size_t /*output*/) const override { return 1; }
};

/// (flat values) → each segment's sum of squares, f64 [segments]. One that is past float's range may be infinite.
struct SumSquares : NamedOp<SumSquares> {
  static constexpr std::string_view name = "sum_squares";
  explicit SumSquares(std::vector<Segment> tensors) : segments(std::move(tensors)) {}
  std::vector<TensorType> infer(std::span<const TensorType> inputs) const override;

  std::vector<Segment> segments;
};

/// One row of `UnitStatistics`' output, f32 [units, 3].
struct UnitSummary {
  float min;  ///< NaNs are passed over: with nothing else, `min` is +∞ and `max` is −∞.
  float max;
  float live_fraction;  ///< Of the unit's values, the fraction strictly between `live_above` and `live_below`.
};

/// (x) → a summary of each unit's values. The units are the channels of a 4-D tensor, and the last axis of any other.
struct UnitStatistics : NamedOp<UnitStatistics> {
  static constexpr std::string_view name = "unit_statistics";
  UnitStatistics(float above, float below) : live_above(above), live_below(below) {}
  std::vector<TensorType> infer(std::span<const TensorType> inputs) const override;

  float live_above;
  float live_below;
};

}  // namespace lockstep::ops
