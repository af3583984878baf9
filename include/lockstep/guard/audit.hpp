#pragma once

// The audit's decisions. All ranks compute the gradients of the same samples: is a difference rounding, or a fault?

#include <cstdint>
#include <functional>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "lockstep/core/events.hpp"
#include "lockstep/core/sketch.hpp"

namespace lockstep {

struct AuditedTensor {
  std::string name;
  bool is_statistic = false;  ///< A running statistic, which travels with the gradients.
};

struct AuditFacts {
  std::vector<AuditedTensor> tensors;  ///< In the order in which the backward pass finishes them.
  std::vector<std::string> hosts;      ///< By rank.
  bool alike = true;                   ///< All ranks have one kind of processor, and equal threads and libraries.
  bool exact = false;                  ///< They have also given equal bits before, so that no difference is rounding.
  bool narrow = false;                 ///< Products take their factors in bf16 or TF32.
};

/// What one device made of the samples.
struct GradientSketch {
  double targets = 0;           ///< How many the gradients are a sum over.
  std::vector<Sketch> tensors;  ///< As in `AuditFacts`.
};

/// A rank computes each trial twice. The first trial is on the weights as they are. In each later one, all ranks change
/// the weights' lowest bits alike. That shows how far rounding can move each gradient, and undoes ties.
struct AuditTrial {
  GradientSketch first;
  GradientSketch again;
};
using AuditTrials = std::vector<AuditTrial>;
inline constexpr size_t audit_trials = 5;

/// How many of a weight's lowest bits a trial changes: enough to outweigh the ranks' differences in rounding.
int jittered_bits(const AuditFacts& facts);

/// Whether all are so close that no trials are needed.
bool gradients_agree(const AuditFacts& facts, std::span<const GradientSketch> by_rank);

struct AuditFinding {
  GuardEvent event;         ///< Its message lacks what becomes of the run.
  std::vector<int> faulty;  ///< The ranks that are shown to be wrong. Empty if nothing says which side is right.
};

/// Gives the reference back end's result for the last trial, if that can be had.
using ThirdOpinion = std::function<std::optional<GradientSketch>()>;

/// None if rounding explains the differences. `ask_reference` is called at most once, and only for a finding.
std::optional<AuditFinding> judge_audit(const AuditFacts& facts, int64_t step, std::span<const AuditTrials> by_rank,
                                        const ThirdOpinion& ask_reference);

}  // namespace lockstep
