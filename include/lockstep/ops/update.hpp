#pragma once

#include <utility>

#include "lockstep/core/host_device.hpp"
#include "lockstep/graph/op.hpp"
#include "lockstep/ops/step_records.hpp"

namespace lockstep::ops {

enum class Optimizer { sgd, adam, adamw };

struct UpdateRule {
  Optimizer optimizer = Optimizer::sgd;
  double weight_decay = 0;
  double momentum = 0;
  bool nesterov = false;
  double beta1 = 0;
  double beta2 = 0;
  double eps = 0;

  /// How many flat buffers of state it keeps.
  size_t moments() const {
    if (optimizer != Optimizer::sgd) return 2;
    return momentum != 0 ? 1 : 0;
  }
};

/// A run of a flat buffer that one rule holds for.
struct DecayRange {
  Segment elements;
  double weight_decay;
};

/// (`StepState`, flat gradients [n], flat weights [n], each moment [n]) → (`UpdateEffect`, then in place the weights,
/// each moment, and with `leaves_changes` the gradients)
///
/// Unless the state's outcome is `applied`, it changes nothing and the effect is all 0. Otherwise it follows PyTorch,
/// with g = gradient·gradient_scale, to which sgd and adam add weight_decay·w, and adds a change c to each weight:
///   sgd    m = momentum·m + g;  c = −lr·(nesterov ? g + momentum·m : m)
///   adam   m = β₁m + (1 − β₁)g;  v = β₂v + (1 − β₂)g²
///          c = −lr / first_correction · m / (√v / √second_correction + eps)
///   adamw  as adam, and c −= lr·weight_decay·w
struct Update : NamedOp<Update> {
  static constexpr std::string_view name = "update";
  explicit Update(const UpdateRule& attributes, std::vector<Segment> exempt = {}, bool leave_changes = false)
      : rule(attributes), undecayed(std::move(exempt)), leaves_changes(leave_changes) {}
  std::vector<TensorType> infer(std::span<const TensorType> inputs) const override;
  std::optional<size_t> aliased_input(size_t output) const override {
    if (output == 0) return std::nullopt;
    return output < 2 + rule.moments() ? output + 1 : 1;
  }

  /// All `count` elements in order, in stretches of at most `longest`. Both that and each offset are multiples of 64.
  std::vector<DecayRange> stretches(int64_t count, int64_t longest) const;

  UpdateRule rule;
  std::vector<Segment> undecayed;  ///< Where weight_decay is 0, in ascending order.
  /// Each gradient is replaced by its c. A replica that adds that to its own weight, in fp32, gets the same bits.
  bool leaves_changes;
};

/// One tensor of a batch norm's running statistics.
struct Average {
  Segment elements;
  int64_t count;  ///< Where the sums hold its count of samples. If that is the tensor itself, it counts steps.
  double momentum;
};

/// (`StepState`, flat sums [n], flat statistics [n]) → the statistics in place
///
/// Unless the state's outcome is `applied` and a tensor's count is above 0, that tensor stays as it is. Otherwise each
/// of its values x becomes `moved_average`.
struct MoveAverages : NamedOp<MoveAverages> {
  static constexpr std::string_view name = "move_averages";
  explicit MoveAverages(std::vector<Average> tensors) : averages(std::move(tensors)) {}
  std::vector<TensorType> infer(std::span<const TensorType> inputs) const override;
  std::optional<size_t> aliased_input(size_t /*output*/) const override { return 2; }

  std::vector<Average> averages;
};

/// The new value of the statistic at `index`, which is in `average`.
LOCKSTEP_HOST_DEVICE inline float moved_average(const Average& average, int64_t index, const float* sums, float value) {
  const double count = sums[average.count];
  if (!(count > 0)) return value;
  if (index == average.count) return value + 1;
  return static_cast<float>(((1 - average.momentum) * value) + (average.momentum * (sums[index] / count)));
}

/// (rows [n, width], ids i32 [n], table [any, width]) → the table in place, with each row copied to where its id says
/// An id that names no row is passed over. The others differ from each other.
struct ScatterRows : NamedOp<ScatterRows> {
  static constexpr std::string_view name = "scatter_rows";
  std::vector<TensorType> infer(std::span<const TensorType> inputs) const override;
  std::optional<size_t> aliased_input(size_t /*output*/) const override { return 2; }
};

}  // namespace lockstep::ops
