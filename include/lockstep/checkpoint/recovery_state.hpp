#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace lockstep {

/// What a run must remember even when it goes back to an earlier checkpoint.
struct RecoveryState {
  int64_t rollbacks = 0;
  double lr_scale = 1;                  ///< The product of all cuts to the learning rate.
  double cut_from = 0;                  ///< The `optimizer.lr` that was cut, or 0 if none is recorded.
  std::vector<double> cut_group_rates;  ///< The other rates of `optimizer.groups` then, in ascending order.
  std::vector<std::string> drills;      ///< Those that have fired.
  std::vector<std::string> actions;     ///< What the guards did, a line each, for the closing summary.

  bool operator==(const RecoveryState&) const = default;
};

}  // namespace lockstep
