#pragma once

#include <map>
#include <optional>

#include "lockstep/runtime/audit_passes.hpp"
#include "lockstep/system/clock.hpp"
#include "lockstep/train/storage.hpp"
#include "train/recovery/drills.hpp"
#include "train/recovery/supervisor.hpp"

namespace lockstep {

/// Catches a device that computes wrongly: every rank computes the gradients of the same samples, and they compare.
/// Every rank must make the same calls, with no step in flight.
class Auditor {
 public:
  Auditor(World& world, Runtime& runtime, const RunSetup& setup, Storage& storage, const Drills& drills);

  bool is_due(int64_t step) const;
  /// If it passes, it vouches for the steps up to `step`. Audits of one step after another take turns with the kinds of
  /// share, so that each costs less than a step.
  Intervention audit(int64_t step);
  /// The same at the end of a job, unless that step has been vouched for.
  Intervention audit_last(int64_t step);
  /// Before another guard blames the model or the data. It vouches for nothing.
  Intervention rule_out_devices(int64_t step);

  /// Whether to keep a copy of the state after `step` to go back to: if an audit has just passed it, and the copies
  /// cost next to nothing.
  bool grants_copy(int64_t step);

  /// For a finding: leaves the run folder at the last audited state, and ends the job with exit 4.
  [[noreturn]] void go_back(GuardEvent finding, RunLogger& logger);
  /// After `go_back`, in place of a verdict on steps that are given up.
  const std::optional<EndEvent>& ending() const { return ending_; }

 private:
  struct Result {
    Intervention finding;
    bool is_conclusive = true;
    bool has_equal_bits = false;
  };

  Result compare_all_shares(int64_t step);
  Result compare(int64_t step, size_t share);
  /// For a run of `batch` whose hashes differ.
  Result compare_sketches(int64_t step, const Batch& batch, size_t share);
  Intervention vouch_unless_found(int64_t step, const Result& result);
  /// Repeats the comparison until rounding is ruled out. `first` is this rank's trial on `batch`.
  Intervention confirm(int64_t step, const Batch& batch, size_t share, AuditTrial first);
  std::optional<GradientSketch> ask_reference(const Batch& batch, size_t share);
  AuditFacts facts_for(size_t share) const;
  GradientSketch compute(const Batch& batch, size_t share);
  bool have_equal_weights();
  int64_t next_full_step(int64_t step) const;

  World& world_;
  Runtime& runtime_;
  const RunSetup& setup_;
  Storage& storage_;
  const Drills& drills_;
  std::optional<AuditPasses> passes_;  ///< None in a job without audits.
  std::optional<BatchReader> reader_;
  AuditFacts facts_;
  std::map<size_t, bool> had_equal_bits_;  ///< By share: in every periodic audit so far.
  int64_t vouched_step_ = -1;
  Stopwatch age_;
  double copying_s_ = 0;  ///< An estimate for the copies so far.
  std::optional<EndEvent> ending_;
};

}  // namespace lockstep
