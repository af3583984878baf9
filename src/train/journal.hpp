#pragma once

#include <atomic>
#include <functional>
#include <optional>

#include "lockstep/comm/world.hpp"
#include "lockstep/observe/metrics_file.hpp"

namespace lockstep {

/// Where a run's events go. Every rank publishes them, and the leader's reach the terminal and metrics.jsonl.
///
/// Only the leader can find the disk full, and between collectives it cannot act on that alone. So the failure is held
/// here, travels as a request to stop, and is raised on all ranks by `check`.
class Journal final : public Listener {
 public:
  Journal(World& world, Listener& terminal) : world_(world), terminal_(terminal) {}

  /// On the leader, once the run folder is there.
  void open(const std::filesystem::path& run_dir);
  void publish(const RunEvent& event) override;
  /// For a job that is being aborted. Any thread may call it.
  void write_last_words(const EndEvent& end);

  /// Runs `write` on the leader, and holds its failure.
  void attempt(const std::function<void()>& write);
  bool has_failed() const { return failure_.has_value(); }
  /// Collective.
  void check();

 private:
  World& world_;
  Listener& terminal_;
  std::optional<MetricsFile> metrics_;
  std::atomic<bool> metrics_torn_ = false;
  std::optional<Error> failure_;
};

}  // namespace lockstep
