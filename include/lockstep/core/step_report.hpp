#pragma once

#include <cstdint>
#include <limits>
#include <optional>
#include <vector>

namespace lockstep {

/// What makes the device skip a step, or clip it. The host sets it beforehand, since it reads reports too late.
struct StepLimits {
  bool skip_nonfinite = true;
  double max_loss = std::numeric_limits<double>::infinity();
  double max_grad_norm = std::numeric_limits<double>::infinity();
  double clip_grad_norm = 0;  ///< For this step alone, beside `train.clip_grad_norm`. 0 for none.
  /// A mean over few targets is noisy, and only the device knows their count in time. With fewer than this, it widens
  /// both limits in proportion.
  double ordinary_targets = 0;
};

/// The host reads step s's report only after it has submitted step s + 1, so that the device never idles.
/// Step s's limits may therefore depend only on the reports up to s - report_lag.
inline constexpr int64_t report_lag = 2;

/// Anything but `applied` left the weights and the optimizer as they were.
enum class StepOutcome {
  applied = 0,
  nonfinite = 1,   ///< The loss or a gradient is NaN or infinite.
  over_limit = 2,  ///< The loss or the gradient norm is past its limit.
  rescale = 3,     ///< A fixed-point sum did not fit its scale; the step must run again.
  latched = 4,     ///< It was queued behind one of those, and must be submitted again.
  /// Every label was ignored. A gradient of 0 would still decay the weights, carry them on by their momentum, and age
  /// the optimizer's averages, all on no evidence.
  no_targets = 5,
  cut_short = 6,  ///< A host was lost before the gradients were summed. It has no report.
};

struct RankReport {
  double loss = 0;         ///< The mean over this rank's shard; NaN if it had no targets.
  bool nonfinite = false;  ///< Its own loss or gradient was bad, before the all-reduce.
  double busy_ms = 0;      ///< What an earlier step cost it, without the time that it waited for other ranks.
  // Where that step's time went. On a GPU, waiting for other ranks cannot be told from computing.
  double data_ms = 0;
  double compute_ms = 0;
  double wait_ms = 0;
};

/// All that is known of one step. Every value is all-reduced, so every rank holds the same report.
struct StepReport {
  int64_t step = 0;
  StepOutcome outcome = StepOutcome::applied;
  int64_t samples = 0;
  int64_t targets = 0;  ///< How many the loss is a mean over.
  double learning_rate = 0;
  /// The mean over the global batch; NaN without targets. Of several losses, the sum of their magnitudes.
  double loss = 0;
  /// Each of several, or none if it had no targets. `targets` and the ranks' losses are then those of the first.
  std::vector<std::optional<double>> losses;
  double grad_norm = 0;                   ///< Before clipping.
  std::vector<double> tensor_grad_norms;  ///< One for each trained parameter, in the model's order.
  std::vector<RankReport> ranks;
  bool weights_changed = false;
  bool weights_nonfinite = false;  ///< The update itself made a weight NaN or infinite.
  bool stop_requested = false;     ///< Some rank was asked to stop.
  bool save_requested = false;     ///< Some rank wants a checkpoint.
};

}  // namespace lockstep
