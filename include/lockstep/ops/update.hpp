#pragma once

// The ops that write to the weights and to the optimizer's state.

#include <utility>
#include <vector>

#include "lockstep/core/host_device.hpp"
#include "lockstep/graph/op.hpp"
#include "lockstep/ops/step_records.hpp"

namespace lockstep::ops {

/// Neighbouring weights that an update treats alike. Both offsets are multiples of 64.
struct UpdateRange {
  Segment elements;          ///< Among the weights and the gradients.
  int64_t state_offset = 0;  ///< In each tensor of the optimizer's state.
  double weight_decay = 0;
};

/// Where an update applies, and how strongly.
struct UpdateScope {
  std::vector<UpdateRange> ranges;
  double lr_scale = 1;  ///< lr is this times the step's `learning_rate`.
  /// Each gradient is replaced by its weight's change. A replica that adds that to its own weight, in fp32, gets the
  /// same bits.
  bool leaves_changes = false;

  /// The ranges, cut into pieces of at most `longest` elements, which is a multiple of 64.
  std::vector<UpdateRange> chunks(int64_t longest) const;
};

/// (`StepState`, `UpdateEffect`, gradients, weights, each tensor of state) → all but the first, in place
///
/// Unless the step's outcome is `applied`, nothing changes. Otherwise it adds a change c to each weight in its scope,
/// and raises the effect's flags, which it never lowers. Below, g is the gradient times `gradient_scale`.
struct Update : Op {
  Update(UpdateScope where, size_t tensors) : scope(std::move(where)), state_tensors(tensors) {}
  std::vector<TensorType> infer(std::span<const TensorType> inputs) const override;
  std::optional<size_t> aliased_input(size_t output) const override { return output + 1; }

  UpdateScope scope;
  size_t state_tensors;
};

struct SgdOptions {
  double momentum = 0;
  bool nesterov = false;
};

/// As torch.optim.SGD. Its state is m, if it has a momentum.
///   g += weight_decay·w;  m = momentum·m + g;  c = −lr·(nesterov ? g + momentum·m : m)
struct SgdUpdate : Update {
  static constexpr std::string_view name = "sgd_update";
  std::string_view kind() const override { return name; }
  SgdUpdate(UpdateScope where, const SgdOptions& attributes)
      : Update(std::move(where), attributes.momentum != 0 ? 1 : 0), options(attributes) {}

  SgdOptions options;
};

struct AdamOptions {
  double beta1 = 0;
  double beta2 = 0;
  double eps = 0;
  bool decoupled_weight_decay = false;
};

/// As torch.optim.Adam and AdamW. Its state is m and v, and t is the step's `updates`.
///   m = β₁m + (1 − β₁)g;  v = β₂v + (1 − β₂)g²;  c = −lr / (1 − β₁ᵗ) · m / (√v / √(1 − β₂ᵗ) + eps)
/// Weight decay adds weight_decay·w to g or, if it is decoupled, takes lr·weight_decay·w from c.
struct AdamUpdate : Update {
  static constexpr std::string_view name = "adam_update";
  std::string_view kind() const override { return name; }
  AdamUpdate(UpdateScope where, const AdamOptions& attributes) : Update(std::move(where), 2), options(attributes) {}

  AdamOptions options;
};

/// Ends an update that other ops have computed. In place of state it takes each weight's c, and leaves that as it is.
struct ComputedUpdate : Update {
  static constexpr std::string_view name = "computed_update";
  std::string_view kind() const override { return name; }
  ComputedUpdate(int64_t elements, bool leaves_changes)
      : Update({.ranges = {{.elements = {.offset = 0, .size = elements}}}, .leaves_changes = leaves_changes}, 1) {}
};

/// (`StepState`) → its `learning_rate`, `gradient_scale` and `updates`, each an f32 []
struct StepScalars : NamedOp<StepScalars> {
  static constexpr std::string_view name = "step_scalars";
  std::vector<TensorType> infer(std::span<const TensorType> inputs) const override;
};

/// (`StepState`, values, their average) → the average in place
///
/// Unless the step's outcome is `applied`, nothing changes. Otherwise average += (1 − decay)·(value − average), as
/// torch.optim.swa_utils has it. With a decay of 0, and where the step's `averaged` is 1, that is an exact copy.
struct MovingAverage : NamedOp<MovingAverage> {
  static constexpr std::string_view name = "moving_average";
  explicit MovingAverage(double kept) : decay(kept) {}
  std::vector<TensorType> infer(std::span<const TensorType> inputs) const override;
  std::optional<size_t> aliased_input(size_t /*output*/) const override { return 2; }

  double decay;
};

/// One tensor of a batch norm's running statistics.
struct RunningStatistic {
  Segment elements;
  int64_t count;  ///< Where the sums hold its count of samples. If that is the tensor itself, it counts steps.
  double momentum;
};

/// (`StepState`, flat sums [n], flat statistics [n]) → the statistics in place
///
/// Unless the step's outcome is `applied` and a tensor's count is above 0, that tensor stays as it is. Otherwise each
/// of its values becomes `updated_statistic`.
struct UpdateStatistics : NamedOp<UpdateStatistics> {
  static constexpr std::string_view name = "update_statistics";
  explicit UpdateStatistics(std::vector<RunningStatistic> tensors) : statistics(std::move(tensors)) {}
  std::vector<TensorType> infer(std::span<const TensorType> inputs) const override;
  std::optional<size_t> aliased_input(size_t /*output*/) const override { return 2; }

  std::vector<RunningStatistic> statistics;
};

/// The new value at `index`, which is in `statistic`.
LOCKSTEP_HOST_DEVICE inline float updated_statistic(const RunningStatistic& statistic, int64_t index, const float* sums,
                                                    float value) {
  const double count = sums[statistic.count];
  if (!(count > 0)) return value;
  if (index == statistic.count) return value + 1;
  return static_cast<float>(((1 - statistic.momentum) * value) + (statistic.momentum * (sums[index] / count)));
}

/// (rows [n, width], ids i32 [n], table [any, width]) → the table in place, with each row copied to where its id says
/// An id that names no row is passed over. The others differ from each other.
struct ScatterRows : NamedOp<ScatterRows> {
  static constexpr std::string_view name = "scatter_rows";
  std::vector<TensorType> infer(std::span<const TensorType> inputs) const override;
  std::optional<size_t> aliased_input(size_t /*output*/) const override { return 2; }
};

}  // namespace lockstep::ops
