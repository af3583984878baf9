#pragma once

// What a run tells the world. All but `Notice` and `Details` are lines of metrics.jsonl, and their fields keep these
// names there.

#include <cstdint>
#include <optional>
#include <string>
#include <variant>
#include <vector>

namespace lockstep {

/// An op that misses its back end's fast kernel, for one reason, in one layer or several.
struct SlowPath {
  std::string op;
  std::string reason;
  std::vector<std::string> layers;
};

/// A figure beside the loss, such as "accuracy".
struct Metric {
  std::string name;
  double value = 0;
};

struct StartEvent {
  int ranks = 1;
  std::string device;
  std::string precision;
  int64_t parameters = 0;
  int64_t train_samples = 0;
  int64_t step = 0;  ///< 0, or the step resumed from.
  int64_t total_steps = 0;
  std::vector<SlowPath> slow_paths;
  std::vector<std::string> losses;  ///< Their names, if there are several.
};

struct StepEvent {
  int64_t step = 0;
  int64_t epoch = 0;
  double loss = 0;  ///< NaN without targets.
  std::vector<double> rank_loss;
  double lr = 0;
  double grad_norm = 0;
  int64_t samples = 0;
  int64_t targets = 0;
  double step_ms = 0;
  std::vector<Metric> losses;  ///< Each of several, the first of which is `loss`.
};

/// A fraction of nothing, such as the precision of a class that is never predicted, is NaN.
struct ClassScore {
  std::string name;
  int64_t samples = 0;
  int64_t predicted = 0;
  double precision = 0;
  double recall = 0;
};

struct EvalEvent {
  int64_t step = 0;
  int64_t samples = 0;
  double loss = 0;
  std::vector<Metric> metrics;
  std::vector<ClassScore> classes;
  /// Counts by true class, then by predicted class. Empty when there are too many classes to show.
  std::vector<std::vector<int64_t>> confusion;
  std::vector<Metric> losses;  ///< As in a step.
};

enum class GuardKind { nonfinite, spike, stall, replicas, audit };
enum class GuardAction { warn, skip, rollback, stop };

struct GuardEvent {
  int64_t step = 0;
  GuardKind guard = GuardKind::nonfinite;
  GuardAction action = GuardAction::warn;
  std::string cause;
  std::string message;
  std::optional<int> rank;
  std::optional<std::string> host;  ///< That rank's, if its device is at fault.
  std::optional<std::string> tensor;
  std::vector<int64_t> sample_ids;
  std::optional<int64_t> to_step;
  std::optional<double> lr_scale;
};

struct CheckpointEvent {
  int64_t step = 0;
  std::string path;
};

/// The launcher has lost a rank, and started the job again.
struct RestartEvent {
  int64_t step = 0;  ///< The one resumed from.
  std::vector<std::string> lost_hosts;
  int64_t lost_after_step = 0;  ///< The last that was completed.
  double time = 0;              ///< When the loss was noticed, in seconds since 1970.
  std::string reason;
  std::optional<double> seconds;   ///< From then to the end of the next step. None if the job ended before that.
  std::vector<std::string> hosts;  ///< Those that the job went on with.

  int64_t steps_repeated() const { return lost_after_step > step ? lost_after_step - step : 0; }
};

enum class RunStatus { done, stopped, preempted, failed };
enum class Verdict { undecided, improving, converged, overfitting, stalled, diverged };

struct EndEvent {
  int64_t step = 0;
  RunStatus status = RunStatus::done;
  Verdict verdict = Verdict::undecided;
  std::string summary;  ///< The figures behind the verdict, and what the guards did.
};

struct LayerDetails {
  std::string name;
  std::optional<double> grad_norm;
  std::optional<double> dead_fraction;  ///< Of an activation's units.
};

/// Mean milliseconds in a step.
struct RankTimes {
  double data_ms = 0;
  double compute_ms = 0;
  double wait_ms = 0;  ///< For the other ranks.
};

/// What the report shows beyond the metrics. Either list may be empty.
struct Details {
  int64_t step = 0;
  std::vector<LayerDetails> layers;
  std::vector<RankTimes> ranks;
};

/// A line for the terminal alone.
struct Notice {
  std::string text;
  bool warning = false;
};

using RunEvent = std::variant<StartEvent, StepEvent, EvalEvent, GuardEvent, CheckpointEvent, RestartEvent, EndEvent,
                              Details, Notice>;

const char* name_of(GuardKind kind);
const char* name_of(GuardAction action);
const char* name_of(RunStatus status);
const char* name_of(Verdict verdict);

class Listener {
 public:
  virtual ~Listener() = default;
  virtual void publish(const RunEvent& event) = 0;
};

}  // namespace lockstep
