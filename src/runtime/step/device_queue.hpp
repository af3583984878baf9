#pragma once

#include <memory>
#include <span>

#include "lockstep/comm/communicator.hpp"

namespace lockstep {

/// The stream that all computing is queued on, and blocking transfers in order with it.
class DeviceQueue {
 public:
  explicit DeviceQueue(Device& device);

  Stream& stream() const { return *stream_; }
  /// Blocks until all queued work is done.
  void finish() const;
  void upload(void* to, std::span<const std::byte> bytes) const;
  void download(std::span<std::byte> into, const void* from) const;

  template <typename Record>
  Record download(const Record* from) const {
    Record record{};
    download(std::as_writable_bytes(std::span(&record, 1)), from);
    return record;
  }

 private:
  Communicator& communicator_;
  std::unique_ptr<Stream> stream_;
  std::unique_ptr<Event> done_;
  std::unique_ptr<Buffer> staging_;  ///< Null on a host back end, whose stream can reach any memory.
};

}  // namespace lockstep
