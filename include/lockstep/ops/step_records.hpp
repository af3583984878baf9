#pragma once

// The small records through which a step runs without the host. They hold only doubles, so that each is an f64 tensor
// to the graph, and a sum over ranks gathers them.

#include "lockstep/core/tensor_type.hpp"

namespace lockstep::ops {

/// Running sums of `LossTerm`s over one rank's samples, or in reproducible mode over one micro-batch.
struct LossSums {
  double loss;
  double targets;
  double hits;
  double count;
  double nonfinite;  ///< 1 if its own gradient held a NaN or an infinity.
};

/// For one step. All but the last come from the host.
struct StepControl {
  double learning_rate;
  double max_loss;
  double max_grad_norm;
  double skip_nonfinite;    ///< 0 or 1.
  double clip_grad_norm;    ///< For this step alone, beside the rule's. 0 for none.
  double ordinary_targets;  ///< As in `StepLimits`.
  double cut_short;         ///< From `Communicator::flag_if_cut_short`.
};

/// Kept on the device from step to step.
struct StepState {
  double updates;  ///< How many steps were applied: Adam's count.
  double outcome;  ///< A `StepOutcome`. Anything but `applied` is a latch, which only the host releases.
  double loss;
  double grad_norm;
  double gradient_scale;  ///< Turns the summed gradient into the clipped mean.
  double learning_rate;
  double averaged;  ///< How many steps were applied since the average of the weights began.
};

/// Each 0 or 1.
struct UpdateEffect {
  double changed;    ///< Some weight has another value.
  double nonfinite;  ///< Some new weight is NaN or infinite.
};

/// For one tensor in reproducible mode, how many micro-batches had a gradient of each kind.
struct FixedPointRange {
  double nonfinite;  ///< It holds a NaN or an infinity. Such a micro-batch counts as nothing else.
  double too_large;  ///< Its largest scaled magnitude is above the limit.
  double nonzero;
  double precise;  ///< Its largest scaled magnitude is at least `precise_magnitude`.
};

inline constexpr double precise_magnitude = 0x1p28;

template <typename Record>
TensorType record_type() {
  return {.shape = {sizeof(Record) / sizeof(double)}, .dtype = DType::f64};
}

template <typename Record>
TensorType records_type(int64_t count) {
  return {.shape = {count, sizeof(Record) / sizeof(double)}, .dtype = DType::f64};
}

/// One tensor's elements in a flat buffer. `offset` is a multiple of 64, and what lies between tensors stays 0.
struct Segment {
  int64_t offset;
  int64_t size;
};

}  // namespace lockstep::ops
