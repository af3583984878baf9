#pragma once

#include <span>

#include "lockstep/guard/drill.hpp"
#include "lockstep/runtime/executor.hpp"
#include "lockstep/train/storage.hpp"

namespace lockstep {

/// Collective: reads the leader's drills, so that all ranks have the same.
std::vector<Drill> broadcast_drills(World& world, std::span<const std::string> texts, int64_t total_steps);

/// Injects the faults that the user asked for, each once for a run folder. Every rank must make the same calls.
class Drills {
 public:
  Drills(World& world, Runtime& runtime, Storage& storage, std::vector<Drill> drills);

  void warn_of_missed(int64_t resumed_step, Listener& notices) const;
  /// Whether the pipeline must be empty after `step`, since a drill comes next.
  bool pause_due(int64_t step) const;
  /// Before `step` is submitted.
  void strike(int64_t step, StepRequest& request);
  /// Once `step` has been judged. Until then it may be submitted again, and is struck again.
  void retire(int64_t step);
  /// Whether `bad_grad` has struck this rank. It lasts until the job ends.
  bool negates_gradients() const;

 private:
  void announce(const Drill& drill);
  void flip_a_bit();

  World& world_;
  Runtime& runtime_;
  Storage& storage_;
  std::vector<Drill> waiting_;
  std::vector<int> negating_ranks_;
};

}  // namespace lockstep
