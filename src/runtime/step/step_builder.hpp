#pragma once

#include <chrono>
#include <functional>
#include <string>
#include <vector>

#include "runtime/audit/gradient_fault.hpp"
#include "runtime/exchange/exchange.hpp"
#include "runtime/plan/compiled_passes.hpp"
#include "runtime/step/finite_checks.hpp"

namespace lockstep {

using Clock = std::chrono::steady_clock;

/// What sets one step's program apart from another's.
struct StepShape {
  /// For each of this rank's, of which there may be none, the sizes that it may take. The last has one.
  std::vector<std::vector<PassSize>> micro_batches;
  std::span<const PassSize> sizes;     ///< Where the program finds which they take, each time that it is queued.
  RepeatedPasses* repeated = nullptr;  ///< If all micro-batches but the last are captured one by one.
  Shard loss_slots;
  const GradientFault* fault = nullptr;  ///< For a drill.
};

/// The pieces that an `Exchange` lays a step out with.
class StepBuilder {
 public:
  /// Queues work on one shard of an all-gather, given its index and its values.
  using ShardWork = std::function<void(Stream&, size_t shard, void* values)>;

  struct Sources {
    const Replica& replica;
    const CompiledPasses& passes;
    const FiniteChecks& checks;
    const Exchange& exchange;
    World& world;
  };

  /// The program adds the time that the host spends waiting for other ranks to `waited`.
  StepBuilder(const Sources& sources, StepShape shape, Communicator& communicator, Clock::duration& waited);

  /// The micro-batches, which sum their gradients in place. `on_finished` is called for each bucket as soon as the
  /// last backward pass is done with it, so that it can travel while that pass goes on.
  void add_accumulating_passes(const std::function<void(size_t bucket)>& on_finished);
  /// The micro-batches, each of which writes the gradients anew, and is followed by `after_each`.
  void add_separate_passes(const Routine& after_each);
  /// For each micro-batch, the pass that only counts. Their results are laid one after another from `rows` on.
  void add_counting_passes(Address rows, size_t row_bytes);

  void add(const Routine& routine) { routine.append_to(program_); }
  void add_copy(void* to, const void* from, size_t bytes);
  void add_zero(Address to, size_t bytes);

  void start_all_reduce(Collective collective);
  void start_reduce_scatter(Collective collective);
  /// Waits for all that were started.
  void join();
  /// Starts it, and joins.
  void all_reduce(Collective collective);
  /// Tells the decision whether a lost host has spoilt the sums so far.
  void flag_if_cut_short();
  /// Joins too.
  void all_gather(Collective collective, ShardWork work);

  Program finish() && { return std::move(program_); }

 private:
  using Start = void (Communicator::*)(Stream&, const Collective&);

  /// At its first size.
  const CompiledPass& pass_of(size_t micro_batch) const;
  std::span<const Launch> launches_of(size_t micro_batch, const Plan& plan) const;
  PassAddresses addresses_of(size_t micro_batch) const;
  std::vector<void*> bind(size_t micro_batch) const { return pass_of(micro_batch).bind(addresses_of(micro_batch)); }
  ops::LossSums* loss_sums_of(size_t micro_batch) const;
  std::vector<size_t> last_launch_of_each_bucket(size_t micro_batch) const;
  void add_pass(size_t micro_batch);
  void add_check(size_t bucket, size_t micro_batch);
  void add_start(Start start, std::string op, Collective collective);

  Sources sources_;
  StepShape shape_;
  Communicator& communicator_;
  Clock::duration& waited_;
  std::string last_started_;
  Program program_;
};

}  // namespace lockstep
