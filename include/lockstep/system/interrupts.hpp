#pragma once

#include <atomic>
#include <chrono>

namespace lockstep {

/// Tells a second Ctrl-C from an echo of the first: `timeout` and other wrappers send their signal both to the child
/// and to its process group. A signal handler may use it.
class Interrupts {
 public:
  using Time = std::chrono::steady_clock::time_point;
  enum class Kind { first, echo, second };

  Kind note(Time now = std::chrono::steady_clock::now()) {
    constexpr std::chrono::milliseconds faster_than_a_finger{30};
    Time first = Time::min();
    if (first_.compare_exchange_strong(first, now)) return Kind::first;
    return now - first < faster_than_a_finger ? Kind::echo : Kind::second;
  }

 private:
  static_assert(std::atomic<Time>::is_always_lock_free);
  std::atomic<Time> first_ = Time::min();
};

}  // namespace lockstep
