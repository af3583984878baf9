#pragma once

#include <filesystem>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "lockstep/core/events.hpp"
#include "lockstep/observe/curve.hpp"

namespace lockstep::report {

struct LayerHistory {
  std::string name;
  Curve grad_norm;
  Curve dead_fraction;
};

/// What a run folder says, without the lines that a start or a rollback has voided.
struct History {
  std::string name;
  std::string config;
  std::map<std::string, std::string> settings;  ///< The config's values as JSON, by dotted key.

  StartEvent start;  ///< The last job's.
  int64_t jobs = 0;
  int64_t last_step = 0;
  std::optional<EndEvent> end;  ///< None while the last job runs, or if it was killed.

  // By step.
  Curve loss;
  std::map<std::string, Curve> losses;  ///< If there are several.
  Curve lr;
  Curve grad_norm;
  Curve samples_per_second;
  std::vector<Curve> abandoned_losses;  ///< What the latest rollbacks undid.
  std::vector<EvalEvent> evaluations;
  std::vector<GuardEvent> guard_events;
  std::vector<RestartEvent> restarts;

  std::vector<LayerHistory> layers;
  std::vector<RankTimes> ranks;  ///< The means over the last job.
};

/// Of all the runs' evaluations, in the order in which they first occur.
std::vector<std::string> metric_names(std::span<const History> runs);

/// Passes over the lines that it cannot read, such as the last of a job that was killed.
History read_history(const std::filesystem::path& run);

}  // namespace lockstep::report
