#pragma once

#include <memory>
#include <vector>

#include "runtime/optimizer/optimizer_state.hpp"
#include "runtime/step/program.hpp"

namespace lockstep {

/// All that follows the all-reduce of the gradients, in the pieces that a step puts its waits between.
///
/// Where the update is sliced, a rank leaves the changes to its own slice in shared memory, and the others add them to
/// their own weights. Had they copied its weights, a flipped bit would be overwritten or handed on, and the replica
/// check could never fail.
class Updater {
 public:
  Updater(Resources& resources, const TrainingBuffers& buffers, const OptimizerState& moments);

  /// The sum of squares of each tensor's gradient or, if the update is sliced, of this rank's part of it.
  const Program& measuring() const { return measuring_; }
  /// The decision, and the update of this rank's weights and of the running statistics.
  const Program& updating() const { return updating_; }
  /// For a sliced update that was applied: adds the other ranks' changes.
  const Program& following() const { return following_; }

 private:
  struct Work {
    Program* program;
    Plan plan;
    std::vector<void*> bound;
  };

  void plan_squares();
  void plan_decision();
  void plan_update(const UpdatedRun& run, ops::UpdateEffect* effect);
  void plan_scatter(const SparseTable& table, float* rows, float* whole);
  void plan_averages();
  void plan_following();
  std::vector<ops::Segment> undecayed_in(const UpdatedRun& run) const;

  Resources& resources_;
  const FlatLayout& flat_;
  const TrainingBuffers& buffers_;
  const OptimizerState& moments_;
  Backend& backend_;
  std::vector<Work> work_;
  std::vector<std::unique_ptr<Buffer>> table_memory_;
  std::unique_ptr<Buffer> scratch_;
  Program measuring_;
  Program updating_;
  Program following_;
};

}  // namespace lockstep
