#pragma once

#include "lockstep/device/stream.hpp"

namespace lockstep::test {

/// For a communicator whose values the test writes by itself, so that no work is ever queued.
class IdleStream final : public Stream {
 public:
  void copy(void* /*to*/, const void* /*from*/, size_t /*bytes*/) override {}
  void zero(void* /*to*/, size_t /*bytes*/) override {}
  void record(Event& /*event*/) override {}
  void wait(const Event& /*event*/) override {}
  std::unique_ptr<Recording> capture(const std::function<void()>& /*queue_work*/) override { return nullptr; }
};

}  // namespace lockstep::test
