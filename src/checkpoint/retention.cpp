#include "checkpoint/retention.hpp"

#include <iterator>

namespace lockstep {

std::set<int64_t> steps_to_keep(std::span<const Checkpoint> checkpoints, const Retention& retention) {
  std::set<int64_t> kept;
  std::set<int64_t> targets;
  const Checkpoint* best = nullptr;
  for (const Checkpoint& checkpoint : checkpoints) {
    if (std::ssize(kept) < retention.keep) kept.insert(checkpoint.step);
    if (checkpoint.rollback_target) targets.insert(checkpoint.step);
    if (checkpoint.eval_loss && (best == nullptr || *checkpoint.eval_loss < *best->eval_loss)) best = &checkpoint;
  }
  if (best != nullptr) kept.insert(best->step);
  if (!targets.empty()) kept.insert(*targets.rbegin());

  // One target is old enough for any rollback, and the next takes its place when `oldest_needed` passes it. Keeping
  // all later ones instead would let frequent saves fill the disk.
  const auto next = targets.upper_bound(retention.oldest_needed);
  if (next != targets.end()) kept.insert(*next);
  if (next != targets.begin()) kept.insert(*std::prev(next));
  return kept;
}

}  // namespace lockstep
