#pragma once

#include <chrono>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "lockstep/core/error.hpp"

namespace lockstep {

/// The environment variable in which a launcher gives its ranks `Monitor::address`.
inline constexpr const char* monitor_variable = "LOCKSTEP_MONITOR";

struct MonitorOptions {
  int ranks = 1;
  /// The rank whose process holds the monitor. It prints its verdict, but has one only while no lower rank is alive.
  /// A launcher's monitor has no rank, and leaves the printing to the launcher.
  std::optional<int> rank;
  /// Only then does it listen on TCP: on `interface`, or without one on all.
  bool several_hosts = false;
  std::string interface;
  /// How long to wait for the first rank. That one brings the job's own timeout.
  double start_timeout_s = 300;
};

/// How a job stands, as far as its heartbeats tell.
struct JobState {
  std::optional<Error> verdict;                   ///< Why the monitor has told all ranks to end.
  std::chrono::system_clock::time_point noticed;  ///< When the verdict fell.
  bool first_host_can_save = false;               ///< After a verdict, it is doing so.
  std::vector<int> lost;                          ///< The ranks that the verdict blames.
  std::vector<int> faulty;                        ///< Those whose device was shown to compute wrongly.
  int64_t step = 0;                               ///< The latest that any rank has reached.
  int arrived = 0;
  int answering = 0;  ///< The ranks that have neither left nor fallen silent.
};

/// A thread that hears the heartbeats of a job's ranks, outside MPI. It warns of a rank that is late, and
/// tells all to end when one is lost, is stuck, or has failed. If that spares the first host, it may save before.
class Monitor {
 public:
  virtual ~Monitor() = default;

  /// Where ranks find it. This holds the job's secret token, so it belongs on no command line.
  virtual std::string address() const = 0;
  /// Asks all ranks to save and stop, those that have yet to arrive too.
  virtual void request_stop() = 0;
  virtual JobState state() const = 0;
  /// Takes in what the ranks have sent so far, and then stops listening.
  virtual JobState finish() = 0;
  /// What its thread has used.
  virtual double cpu_seconds() = 0;
};

std::unique_ptr<Monitor> start_monitor(const MonitorOptions& options);

}  // namespace lockstep
