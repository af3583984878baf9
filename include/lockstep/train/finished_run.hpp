#pragma once

#include <span>

#include "lockstep/checkpoint/config_change.hpp"
#include "lockstep/core/events.hpp"
#include "lockstep/setup/options.hpp"

namespace lockstep {

/// A run that has no step left to take.
struct FinishedRun {
  const RunOptions& options;
  int64_t step = 0;
  bool stopped_early = false;

  /// Refuses the `changes` that would have given another result, lest they pass for tried.
  void refuse_untried(std::span<const Change> changes) const;
  Notice notice() const;
};

}  // namespace lockstep
