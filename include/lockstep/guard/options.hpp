#pragma once

#include <cstdint>

#include "lockstep/core/config.hpp"

namespace lockstep {

/// What the user wants done about one kind of trouble.
enum class GuardPolicy { recover, stop, warn, off };

struct GuardOptions {
  GuardPolicy nonfinite = GuardPolicy::recover;
  GuardPolicy spike = GuardPolicy::recover;
  GuardPolicy stall = GuardPolicy::recover;
  double spike_factor = 100;
  int64_t stall_window = 200;
  int64_t max_skips = 5;
  double max_skip_share = 0.1;
  int64_t max_rollbacks = 3;
};

/// `section` is the config's "guards".
GuardOptions read_guard_options(const Section& section);

}  // namespace lockstep
