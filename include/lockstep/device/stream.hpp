#pragma once

#include <cstddef>
#include <functional>
#include <memory>

namespace lockstep {

/// Every buffer, workspace and f32 or integer tensor starts on a multiple of this. An f64 tensor may lie within a
/// record, and is aligned only to its elements.
inline constexpr size_t buffer_alignment = 256;

/// Owns memory, which starts zeroed. Unless it is a staging buffer, only a stream may touch it.
class Buffer {
 public:
  virtual ~Buffer() = default;
  virtual std::byte* data() const = 0;
};

/// A point in a stream's work. One that was never recorded has passed.
class Event {
 public:
  virtual ~Event() = default;
  /// Never blocks: the host waits through `Communicator::wait`, which has a deadline.
  virtual bool has_passed() const = 0;
};

class Stream;

/// Captured work that can be queued again at the cost of one call: a CUDA graph.
class Recording {
 public:
  virtual ~Recording() = default;
  virtual void replay(Stream& stream) const = 0;
};

/// A queue of work that runs in order, at some time after it was queued. Only events order two streams.
class Stream {
 public:
  virtual ~Stream() = default;

  /// Each side is in a device buffer or a staging buffer, which must stay untouched until the copy has run.
  virtual void copy(void* to, const void* from, size_t bytes) = 0;
  virtual void zero(void* to, size_t bytes) = 0;
  virtual void record(Event& event) = 0;
  /// Later work on this stream waits for the point at which `event` was last recorded. The host does not.
  virtual void wait(const Event& event) = 0;
  /// Captures the work that `queue_work` queues, without running it. A back end that gains nothing by that returns
  /// null, and does not call `queue_work`.
  virtual std::unique_ptr<Recording> capture(const std::function<void()>& queue_work) = 0;
};

}  // namespace lockstep
