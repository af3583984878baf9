#include "comm/mpi_all_gather.hpp"

#include <algorithm>

namespace lockstep {

void MpiAllGather::all_gather(const Collective& collective) {
  constexpr size_t longest_message = size_t{1} << 30;
  const size_t size = size_of(collective.dtype);
  const std::span values(static_cast<std::byte*>(collective.data), collective.count * size);
  outgoing_.clear();
  incoming_.clear();
  for (const auto& [owner, first, count] : collective.shards) {
    for (std::span rest = values.subspan(first * size, count * size); !rest.empty();) {
      const std::span message = rest.first(std::min(rest.size(), longest_message));
      rest = rest.subspan(message.size());
      if (owner != host_.rank()) incoming_.push_back({.peer = owner, .bytes = message});
      for (int peer = 0; owner == host_.rank() && peer < host_.size(); ++peer) {
        if (peer != owner) outgoing_.push_back({.peer = peer, .bytes = message});
      }
    }
  }
  const Waiting waiting(world_, collective.name);
  host_.trade(outgoing_, incoming_);
}

}  // namespace lockstep
