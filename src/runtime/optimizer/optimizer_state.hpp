#pragma once

#include <string>
#include <vector>

#include "lockstep/comm/world.hpp"
#include "runtime/exchange/exchange.hpp"

namespace lockstep {

/// A run of the weights that this rank updates in one launch.
struct UpdatedRun {
  ops::Segment weights{};
  int64_t moment_offset = 0;
  const SparseTable* table = nullptr;  ///< If it is the whole of one, and not among the flat gradients.
};

/// Whether a step leaves a table's other rows as they are, so that it is enough to update the gathered ones.
bool moves_only_touched_rows(const ops::UpdateRule& rule, const Parameter& table);

/// How state gets between the ranks' devices and the host.
struct StateTransfer {
  World& world;
  Communicator& communicator;
  const DeviceQueue& queue;
  const Exchange& exchange;
};

/// The optimizer's moments for the weights that this rank updates.
class OptimizerState {
 public:
  OptimizerState(const Model& model, const FlatLayout& flat, const Workload& workload,
                 std::span<const ops::Segment> owned, MemoryPlan& memory);

  const std::vector<UpdatedRun>& runs() const { return runs_; }
  std::vector<Address> moments_of(const UpdatedRun& run) const;
  /// Of the whole state, as the leader holds it while it saves.
  size_t checkpoint_bytes() const { return checkpoint_bytes_; }

  /// Collective: appends each trained parameter's whole moments under PyTorch's names, on the leader alone.
  void save(const StateTransfer& transfer, std::vector<HostTensor>& tensors) const;
  /// Whether `tensors` has the moments of all that is trained now.
  bool are_all_in(std::span<const HostTensor> tensors) const;
  /// What is not among `tensors` starts at 0.
  void restore(const StateTransfer& transfer, std::span<const HostTensor> tensors) const;

 private:
  struct Moment {
    std::string suffix;
    Address values;
  };

  /// Where a trained parameter's moment lies whole, while it is saved or restored.
  float* place_of(const Moment& moment, size_t parameter, Address gradients) const;
  /// Between steps the gradients are not needed, so a moment is put together in their place.
  void copy_owned(const StateTransfer& transfer, const Moment& moment, bool to_gradients) const;

  const Model& model_;
  const FlatLayout& flat_;
  std::vector<UpdatedRun> runs_;
  std::vector<Moment> moments_;
  size_t checkpoint_bytes_ = 0;
};

}  // namespace lockstep
