#pragma once

#include <array>
#include <memory>

#include "lockstep/comm/communicator.hpp"
#include "lockstep/data/batch.hpp"
#include "runtime/step/layouts.hpp"

namespace lockstep {

/// Gets input to the device without stalling it: one batch travels on a copy stream while the one before is computed.
class Feeder {
 public:
  /// How many copies of the input it keeps in the device's memory.
  static size_t copies_on(const Backend& backend) { return backend.is_host() ? 1 : 3; }

  Feeder(Device& device, Stream& compute, const InputLayout& layout);

  /// Where kernels find the input. It never moves, so a captured step can be replayed.
  std::byte* on_device() const { return input_->data(); }

  /// Copies each of `parts` of `batch` into a slot of the next input, and returns its start, for the caller to
  /// fill in the header.
  std::byte* stage(const Batch& batch, std::span<const Share> parts);
  /// Work queued on the compute stream from here on sees the staged input.
  void send();

 private:
  struct Lane {
    std::unique_ptr<Buffer> staging;
    std::unique_ptr<Buffer> landing;
    std::unique_ptr<Event> landed;
    std::unique_ptr<Event> taken;
  };

  Communicator& communicator_;
  Stream& compute_;
  InputLayout layout_;
  std::unique_ptr<Buffer> input_;
  std::array<Lane, 2> lanes_;
  std::unique_ptr<Stream> copier_;  ///< Null on a host back end, where the input is written in place.
  size_t turn_ = 0;
  size_t staged_bytes_ = 0;
};

}  // namespace lockstep
