#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "lockstep/data/batch.hpp"
#include "lockstep/guard/audit.hpp"
#include "lockstep/runtime/runtime.hpp"

namespace lockstep {

/// Runs training's own passes on this rank alone, for an audit, while no step is in flight. It writes only to memory
/// that each step fills anew. Nothing here is collective.
class AuditPasses {
 public:
  /// For a job that `Workload::has_audits`.
  explicit AuditPasses(Runtime& runtime);
  AuditPasses(const AuditPasses&) = delete;
  AuditPasses& operator=(const AuditPasses&) = delete;
  ~AuditPasses();

  /// How every rank must cut the full batch that it passes in.
  Sharding sharding() const;
  /// How many kinds of share the ranks have in a step: 2 if the batch does not divide evenly, and else 1.
  size_t shares() const;
  std::vector<AuditedTensor> tensors() const;
  /// All that is known to bear on rounding: the kind of processor, the threads and the libraries.
  std::string arithmetic() const;
  Precision precision() const;

  /// Computes the gradients of one kind of share. `negated` is for a drill.
  void run(const Batch& batch, size_t share, bool negated);
  /// These three are of the last run. Without targets or a finite loss, its gradients may say nothing.
  bool has_loss() const;
  uint64_t hash() const;
  GradientSketch sketch() const;

  /// The same as a run's sketch, by the reference back end in host memory. None if that would take too long or too
  /// much memory.
  std::optional<GradientSketch> ask_reference(const Batch& batch, size_t share);

  /// For the time of `work`, changes so many of each weight's lowest bits, alike on all ranks with the same seed.
  void with_jittered_weights(uint64_t seed, int bits, const std::function<void()>& work);

 private:
  class Runner;
  std::unique_ptr<Runner> runner_;
};

}  // namespace lockstep
