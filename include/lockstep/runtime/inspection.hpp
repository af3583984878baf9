#pragma once

// Ways to look at a model that leave its weights alone.

#include <functional>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "lockstep/data/batch.hpp"
#include "lockstep/guard/evidence.hpp"
#include "lockstep/ops/step_records.hpp"
#include "lockstep/runtime/runtime.hpp"

namespace lockstep {

/// Is handed some of this rank's samples, in the data's order, with `Model::output_shape()` values for each.
using OutputReader = std::function<void(const Batch& samples, std::span<const float> outputs)>;

struct Evaluation {
  std::vector<ops::LossSums> sums;      ///< One for each loss.
  int64_t left_out = 0;                 ///< The samples that hold a NaN or an infinity.
  std::vector<int64_t> first_left_out;  ///< The lowest few of their ids.
};

/// Collective: the sums over `data`, which has `Workload::eval_samples`. Each finite sample counts exactly once.
/// `read` may be empty, and must be unless `Objective::metrics_read_outputs`. If `wants_stop` is given, and comes true
/// on any rank, a long evaluation ends early on all of them, with no result.
std::optional<Evaluation> evaluate(Runtime& runtime, const Dataset& data, const OutputReader& read,
                                   const std::function<bool()>& wants_stop);

/// Runs the model forward over this rank's shard of `data`, which has `Workload::predict_samples`. It calls no
/// collective, and a lone rank sees every sample once.
void predict(Runtime& runtime, const Dataset& data, const OutputReader& read);

/// Collective: how the units respond to a global batch of `Workload::probe_samples`, cut by `Runtime::sharding`.
Probe probe(Runtime& runtime, const Batch& shard);

struct TensorRange {
  std::string name;
  std::string op;  ///< What computed it; empty for the data and the weights.
  int64_t elements = 0;
  int64_t nonfinite = 0;
  double min = 0;  ///< Of the finite values. With none, `min` is +∞ and `max` is −∞.
  double max = 0;
  std::string source;  ///< The op's line in an exported model.

  /// "log at model.py:42"
  std::string op_and_source() const { return source.empty() ? op : op + " at " + source; }
  /// A sentence on the op that made values which are not finite from some that are.
  std::string blame_op() const;
};

/// Runs this rank's shard of a training step op by op, unfused, and returns the range of each tensor in turn: the
/// data, the weights, the forward pass and the backward pass. It ends at the tensor that is at fault, if there is one
/// (see `source_of_nonfinite`), and only that one counts its `nonfinite` values.
std::vector<TensorRange> trace(Runtime& runtime, const Batch& shard);

}  // namespace lockstep
