#pragma once

#include <algorithm>
#include <chrono>
#include <thread>

namespace lockstep {

inline void sleep_seconds(double seconds) { std::this_thread::sleep_for(std::chrono::duration<double>(seconds)); }

class Stopwatch {
 public:
  double seconds() const { return std::chrono::duration<double>(Clock::now() - start_).count(); }

  /// Starts anew, and returns the time that has passed, but at most `limit`. A longer gap between two looks at the
  /// clock means that this process was itself suspended, which must not count against those that it waits for.
  double lap(double limit) {
    const double passed = seconds();
    start_ = Clock::now();
    return std::min(passed, limit);
  }

 private:
  using Clock = std::chrono::steady_clock;
  Clock::time_point start_ = Clock::now();
};

}  // namespace lockstep
