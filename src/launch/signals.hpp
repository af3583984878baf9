#pragma once

#include <optional>
#include <set>

#include "lockstep/system/descriptor.hpp"

namespace lockstep {

/// The signals that a launcher acts on, as a queue. Make it before any thread. They stay blocked afterwards, so that a
/// late one cannot change the exit code.
class SignalQueue {
 public:
  SignalQueue();

  int descriptor() const { return queue_.number(); }
  std::optional<int> next() const;
  /// Whether `next` has ever returned it.
  bool has_seen(int signal) const { return seen_.contains(signal); }

  /// Empties the queue, and returns whether any signal so far has asked to stop.
  bool has_asked_to_stop() const;

  static bool asks_to_stop(int signal);

 private:
  Descriptor queue_;
  mutable std::set<int> seen_;
};

}  // namespace lockstep
