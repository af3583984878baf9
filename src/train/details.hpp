#pragma once

#include "lockstep/core/step_report.hpp"
#include "lockstep/guard/evidence.hpp"
#include "lockstep/setup/run_setup.hpp"

namespace lockstep {

/// Turns step reports into `Details`, a few hundred times in a run of any length. It measures nothing of its own.
class DetailsFeed {
 public:
  explicit DetailsFeed(const RunSetup& setup);

  /// Each layer's gradient norm at this step, and each rank's mean times since the last details, if they are due.
  std::optional<Details> observe(const StepReport& report);

 private:
  const RunSetup& setup_;
  int64_t every_;
  int64_t steps_ = 0;
  std::vector<RankTimes> totals_;
};

/// Each activation's fraction of dead units.
Details details_of(const Probe& probe, int64_t step);

}  // namespace lockstep
