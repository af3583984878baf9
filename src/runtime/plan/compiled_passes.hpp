#pragma once

#include <map>
#include <vector>

#include "runtime/audit/audited_shares.hpp"
#include "runtime/inspect/probe_plan.hpp"
#include "runtime/plan/compiled_pass.hpp"
#include "runtime/plan/replica.hpp"
#include "runtime/plan/step_sizes.hpp"
#include "runtime/step/feeder.hpp"

namespace lockstep {

/// Every pass of the model that one rank will ever run, at each size of micro-batch, and the memory that they share.
class CompiledPasses {
 public:
  /// What the exchange asks of a training step.
  struct StepOptions {
    size_t header_bytes = 0;
    bool accumulates_in_place = true;
  };

  CompiledPasses(const Replica& replica, const StepOptions& step, Backend& backend, MemoryPlan& memory);

  const StepSizes& step_sizes() const { return step_sizes_; }
  /// Of a pass that evaluates or predicts these samples.
  PassSize forward_size(const Batch& samples, Pass pass) const;
  /// In any one pass.
  int64_t most_samples() const { return most_samples_; }

  /// For a step's micro-batch with the index `micro_batch`. It writes the loss sums and the gradients.
  const CompiledPass& training(const PassSize& size, size_t micro_batch) const;
  /// The same, for any back end.
  CompiledPass compile_training(const PassSize& size, size_t micro_batch, Backend& backend) const;
  /// Every rank has the passes of these, whichever it trains with.
  const std::vector<AuditedShare>& audited() const { return audited_; }
  /// Whether even a step's first micro-batch adds to the gradients, which must then be cleared. With samples of uneven
  /// length, that spares compiling each of many sizes twice.
  bool needs_cleared_gradients() const;
  /// Whether the micro-batches of a step need the whole batch's counts. Not if a step is one pass.
  bool counts_in_training() const { return counts_in_training_; }
  /// It writes the `Model::batch_counts` of a pass that trains or evaluates.
  const CompiledPass& counting(const PassSize& size, Pass pass) const {
    return (pass == Pass::train ? training_counts_ : evaluation_counts_).at(size);
  }
  /// It adds to the loss sums, and may write the outputs.
  const CompiledPass& evaluation(const PassSize& size) const { return evaluation_.at(size); }
  const CompiledPass& prediction(const PassSize& size) const { return prediction_.at(size); }
  const CompiledProbe& probing(const PassSize& size) const { return probing_.at(size); }
  /// Those whose speed matters to a run.
  std::vector<const Plan*> frequent_plans() const;

  const InputMemory& input() const { return input_; }
  const ProbeLayout& probe_layout() const { return probe_; }
  /// Between passes it is free for other work.
  Address scratch() const { return scratch_; }
  /// An evaluation's loss sums, or a probe's tables.
  Address results() const { return results_; }
  Address outputs() const { return outputs_; }
  /// Those of the last pass that counted.
  Address counts() const { return counts_; }
  Address whole_counts() const { return whole_counts_; }
  /// All but the gradients, for the micro-batch in `slot` of the input.
  PassAddresses addresses(size_t slot) const;
  /// With the `gradients`, and with the gathered rows of sparse embeddings in place of their tables.
  PassAddresses training_addresses(size_t slot, Address gradients) const;

 private:
  using BySize = std::map<PassSize, CompiledPass>;

  bool accumulates(size_t micro_batch) const;
  void make_room(const PassSize& size, const CompiledPass& pass);
  template <typename Compile>
  void cover(std::span<const PassSize> sizes, BySize& by_size, const Compile& compile_size);
  void cover_training(Backend& backend);
  void cover_micro_batch(std::span<const PassSize> sizes, size_t micro_batch, Backend& backend);
  void cover_forward(int64_t samples, const PassSizes& sizes, Pass pass, Backend& backend);
  void cover_probe(Backend& backend);
  CompiledPass compile_counting(const PassSize& size, Pass pass, Backend& backend) const;
  CompiledPass compile_forward(const PassSize& size, Pass pass, Backend& backend) const;

  const Replica& replica_;
  bool accumulates_in_place_;
  Address scratch_;
  Address results_;
  Address outputs_;
  Address counts_;
  Address whole_counts_;
  StepSizes step_sizes_;
  PassSizes evaluation_sizes_;
  PassSizes prediction_sizes_;
  std::vector<AuditedShare> audited_;
  int64_t most_samples_ = 0;
  bool counts_in_training_ = false;
  InputMemory input_;
  ProbeLayout probe_;
  BySize overwriting_;
  BySize accumulating_;  ///< They add to the gradients of the step's earlier micro-batches.
  BySize training_counts_;
  BySize evaluation_;
  BySize evaluation_counts_;
  BySize prediction_;
  std::map<PassSize, CompiledProbe> probing_;
};

}  // namespace lockstep
