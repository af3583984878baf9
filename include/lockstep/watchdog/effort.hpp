#pragma once

#include <pthread.h>

#include <cstdint>

#include "lockstep/system/clock.hpp"

namespace lockstep {

double thread_cpu_seconds(pthread_t thread);

/// Tells a process that works, without saying so, from one that is blocked.
class EffortMeter {
 public:
  /// Whether the process has computed, read or written since the last call. `watching_cpu_s` is all the CPU time that
  /// its watchdog has used, which is no sign of life.
  bool has_worked(double watching_cpu_s);

 private:
  uint64_t transferred_bytes();

  Stopwatch since_last_;
  double cpu_s_ = 0;
  uint64_t bytes_ = 0;
  uint64_t own_bytes_ = 0;
};

}  // namespace lockstep
