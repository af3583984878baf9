#pragma once

#include <optional>

#include "lockstep/system/descriptor.hpp"

namespace lockstep {

/// The signals that a launcher acts on, as a queue. Make it before any thread. They stay blocked afterwards, so that a
/// late one cannot change the exit code.
class SignalQueue {
 public:
  SignalQueue();

  int descriptor() const { return queue_.number(); }
  std::optional<int> next() const;

 private:
  Descriptor queue_;
};

}  // namespace lockstep
