#pragma once

#include <span>
#include <string>
#include <vector>

#include "lockstep/comm/world.hpp"
#include "runtime/exchange/exchange.hpp"
#include "runtime/optimizer/update_slices.hpp"

namespace lockstep {

/// How state gets between the ranks' devices and the host.
struct StateTransfer {
  World& world;
  Communicator& communicator;
  const DeviceQueue& queue;
  const Exchange& exchange;
};

/// What each group's optimizer keeps for the weights that this rank updates.
class OptimizerState {
 public:
  struct Group : GroupSlices {
    std::vector<Address> state;  ///< In the order of `Optimizer::state`.
  };

  /// `owned` are the ranges of the dense weights that this rank updates.
  OptimizerState(const Model& model, const FlatLayout& flat, const OptimizerOptions& options,
                 std::span<const ops::Segment> owned, MemoryPlan& memory);

  const std::vector<Group>& groups() const { return groups_; }
  /// Of the whole state, as the leader holds it while it saves.
  size_t checkpoint_bytes() const;

  /// Collective: appends each trained parameter's whole state under PyTorch's names, on the leader alone.
  void save(const StateTransfer& transfer, std::vector<HostTensor>& tensors) const;
  /// What is not among `tensors` starts at 0. Returns false if the count of updates must start at 0 too.
  bool restore(const StateTransfer& transfer, std::span<const HostTensor> tensors) const;

 private:
  /// Where one of a parameter's states lies whole, while it is saved or restored.
  float* place_of(const StateTransfer& transfer, const Group& group, size_t state, size_t parameter) const;
  /// Between steps the gradients are not needed, so a state's shards are put together in their place.
  void copy_shard(const StateTransfer& transfer, const Group& group, size_t state, bool to_gradients) const;
  bool is_complete_in(std::span<const HostTensor> tensors, const Group& group) const;

  const Model& model_;
  const FlatLayout& flat_;
  std::vector<Group> groups_;
};

}  // namespace lockstep
