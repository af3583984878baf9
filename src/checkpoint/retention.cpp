#include "checkpoint/retention.hpp"

#include <algorithm>

#include "checkpoint/catalog.hpp"

namespace lockstep {

std::set<int64_t> steps_to_keep(std::span<const Checkpoint> checkpoints, const Retention& retention) {
  std::set<int64_t> kept;
  const Checkpoint* best = nullptr;
  for (const Checkpoint& checkpoint : checkpoints) {
    if (std::ssize(kept) < retention.keep) kept.insert(checkpoint.step);
    if (checkpoint.eval_loss && (best == nullptr || *checkpoint.eval_loss < *best->eval_loss)) best = &checkpoint;
  }
  if (best != nullptr) kept.insert(best->step);

  // A rollback goes to the newest target, or if a collapse came first, to the newest from before that.
  for (const int64_t limit : {any_step, retention.oldest_needed}) {
    const auto target = std::ranges::find_if(checkpoints, [&](const Checkpoint& checkpoint) {
      return checkpoint.rollback_target && checkpoint.step <= limit;
    });
    if (target != checkpoints.end()) kept.insert(target->step);
  }
  return kept;
}

}  // namespace lockstep
