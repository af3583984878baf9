#pragma once

#include <chrono>
#include <memory>
#include <span>

#include "lockstep/core/step_report.hpp"
#include "lockstep/data/batch.hpp"
#include "lockstep/runtime/runtime.hpp"

namespace lockstep {

struct Profile;

struct StepRequest {
  double learning_rate = 0;
  StepLimits limits;
  /// This rank's own wishes. They travel with the step, so all ranks learn of them from the same report.
  bool stop = false;
  bool save = false;
  double data_ms = 0;  ///< How long it waited for this batch.
  /// For drills. Every rank must name the same ranks here, since such a step is not replayed from a capture.
  std::optional<int> nan_gradient_on_rank;
  std::span<const int> negated_gradient_on_ranks;
  double added_loss = 0;  ///< On this rank alone.
};

/// Runs training steps without waiting for them. Every rank must make the same calls.
class Executor {
 public:
  explicit Executor(Runtime& runtime);
  Executor(const Executor&) = delete;
  Executor& operator=(const Executor&) = delete;
  ~Executor();

  /// From here on, each step is timed into `profile`, and none is captured. Results stay the same.
  void record_into(Profile& profile);

  /// Queues one whole step: forward, backward, all-reduce and update. The batch is cut by `Runtime::sharding`.
  /// At most `report_lag` may be in flight. Once a host is lost, it throws `PeerLost` and queues nothing.
  void submit(const Batch& batch, const StepRequest& request);
  int64_t in_flight() const;

  /// Waits for the oldest step in flight. If it was not applied, the steps behind it changed nothing either: they are
  /// dropped, and must be submitted again. After a `rescale`, so must the step itself. The report is valid
  /// until the next call. For a step that a lost host cut short, it throws `PeerLost` instead.
  const StepReport& next_report();
  /// When the step of the last report was done, by this rank's clock. Its report is read later than that.
  std::chrono::steady_clock::time_point last_finish() const;
  /// Waits for the steps in flight, and drops their reports. For when the weights are about to be replaced or left.
  void abandon();

  /// Collective, and whole on the leader alone: the state by parameter, under PyTorch's names; the counts of
  /// updates; and any fixed-point scales.
  std::vector<HostTensor> optimizer_state() const;
  /// False without `ema_decay`, and before the first update of the moving averages.
  bool has_average() const;
  /// After the weights are set. What is not given starts afresh, since a resume may switch on momentum, the average or
  /// reproducible mode. With `has_average`, `Runtime::set_averages` must follow.
  void set_optimizer_state(std::span<const HostTensor> tensors, bool has_average = false);

 private:
  class Pipeline;
  std::unique_ptr<Pipeline> pipeline_;
};

}  // namespace lockstep
