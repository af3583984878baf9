#pragma once

#include <array>
#include <memory>

#include "lockstep/comm/communicator.hpp"
#include "lockstep/data/batch.hpp"
#include "lockstep/model/model.hpp"
#include "runtime/plan/memory_plan.hpp"
#include "runtime/step/input_layout.hpp"

namespace lockstep {

/// The input's copies in the device's memory.
struct InputMemory {
  InputLayout layout;
  Address buffer;                   ///< Where kernels find it. It never moves, so a captured step can be replayed.
  std::array<Address, 2> landings;  ///< Where the next inputs wait, on a back end that is not the host.
};

InputMemory declare_input(const InputLayout& layout, const Backend& backend, MemoryPlan& memory);

/// Gets input to the device without stalling it: one batch travels on a copy stream while the one before is computed.
class Feeder {
 public:
  Feeder(Device& device, Stream& compute, const InputMemory& input, const Model& model);

  const InputLayout& layout() const { return layout_; }

  /// Copies each of `parts` of `batch` into a slot of the next input, for a pass of its size. Returns the input's
  /// start, for the caller to fill in the header.
  std::byte* stage(const Batch& batch, std::span<const Shard> parts, std::span<const PassSize> sizes);
  /// Work queued on the compute stream from here on sees the staged input.
  void send();

 private:
  struct Lane {
    std::unique_ptr<Buffer> staging;
    std::byte* landing = nullptr;
    std::unique_ptr<Event> landed;
    std::unique_ptr<Event> taken;
  };

  Communicator& communicator_;
  Stream& compute_;
  const Model& model_;
  InputLayout layout_;
  std::byte* input_;
  std::array<Lane, 2> lanes_;
  std::unique_ptr<Stream> copier_;  ///< Null on a host back end, where the input is written in place.
  size_t turn_ = 0;
  size_t staged_bytes_ = 0;
};

}  // namespace lockstep
