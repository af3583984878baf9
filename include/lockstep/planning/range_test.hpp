#pragma once

#include "lockstep/observe/curve.hpp"
#include "lockstep/setup/environment.hpp"

namespace lockstep {

struct RateSuggestion {
  double lr = 0;
  /// If it did not, `lr` is only a rate that does no harm.
  bool loss_fell = false;
};

/// One short run from the first weights, in which the rate grows with every step until the loss blows up.
struct RateSetting {
  std::string key;  ///< For --set.
  double lr = 0;
};

struct RangeTest {
  Curve losses;  ///< By rate.
  RateSuggestion suggestion;
  double config_lr = 0;
  std::vector<RateSetting> settings;  ///< The suggestion, for each group that has a rate of its own.
};

/// Collective, and it writes nothing. `steps` is how many it takes to cross the whole range of rates.
RangeTest find_rate(const Environment& environment, const RunOptions& options, std::optional<int64_t> steps);

std::string to_text(const RangeTest& test);
std::string to_json_line(const RangeTest& test);

}  // namespace lockstep
