#pragma once

#include <string>
#include <vector>

#include "runtime/exchange/training_buffers.hpp"

namespace lockstep {

/// A run of the weights that this rank updates in one launch.
struct UpdatedRun {
  ops::Segment weights{};
  int64_t moment_offset = 0;
  const SparseTable* table = nullptr;  ///< If it is the whole of one, and not among the flat gradients.
};

/// Whether a step leaves a table's other rows as they are, so that it is enough to update the small one.
bool moves_only_touched_rows(const ops::UpdateRule& rule, const Parameter& table);

/// With `slices` of more than one rank, that rank's. Their moments lie one after another.
std::vector<UpdatedRun> updated_runs(const Model& model, const FlatLayout& flat, const ops::UpdateRule& rule,
                                     const Sharding& slices);

/// How many values each moment has.
int64_t moment_elements(std::span<const UpdatedRun> runs);

/// The optimizer's moments for the weights that this rank updates.
class OptimizerState {
 public:
  OptimizerState(Resources& resources, const TrainingBuffers& buffers);

  const std::vector<UpdatedRun>& runs() const { return runs_; }
  /// Appends the address of each moment of `run`.
  void bind(const UpdatedRun& run, std::vector<void*>& addresses) const;

  /// Collective: appends each trained parameter's whole moments under PyTorch's names, on the leader alone.
  void save(std::vector<HostTensor>& tensors) const;
  /// Whether `tensors` has the moments of all that is trained now.
  bool are_all_in(std::span<const HostTensor> tensors) const;
  /// What is not among `tensors` starts at 0.
  void restore(std::span<const HostTensor> tensors) const;

 private:
  struct Moment {
    std::string suffix;
    std::unique_ptr<Buffer> values;
  };

  /// Where a trained parameter's moment lies whole, while it is saved or restored.
  float* place_of(const Moment& moment, size_t parameter) const;
  /// Between steps the gradients are not needed, so a sliced moment is put together in their place.
  void copy_slices(const Moment& moment, bool to_gradients) const;
  void collect_slices() const;

  Resources& resources_;
  const TrainingBuffers& buffers_;
  std::vector<UpdatedRun> runs_;
  std::vector<Moment> moments_;
};

}  // namespace lockstep
