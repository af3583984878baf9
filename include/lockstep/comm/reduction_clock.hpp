#pragma once

#include <chrono>

#include "lockstep/comm/communicator.hpp"

namespace lockstep {

/// What a `Communicator` also is if the host can tell when its all-reduces end.
class ReductionClock {
 public:
  virtual ~ReductionClock() = default;

  /// After `join`: when this rank was done with its part of `reduction`. None if it had nothing to do.
  virtual std::optional<std::chrono::steady_clock::time_point> finish_of(const Collective& reduction) const = 0;
};

}  // namespace lockstep
