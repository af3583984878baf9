#include "checkpoint/retention.hpp"

#include <algorithm>

#include "checkpoint/catalog.hpp"

namespace lockstep {
namespace {

void keep_best(std::span<const Checkpoint> checkpoints, std::set<int64_t>& kept) {
  const Checkpoint* best = nullptr;
  for (const Checkpoint& checkpoint : checkpoints) {
    if (checkpoint.eval_loss && (best == nullptr || *checkpoint.eval_loss < *best->eval_loss)) best = &checkpoint;
  }
  if (best != nullptr) kept.insert(best->step);
}

}  // namespace

std::set<int64_t> steps_to_keep(std::span<const Checkpoint> checkpoints, const Retention& retention) {
  std::set<int64_t> kept;
  for (const Checkpoint& checkpoint : checkpoints) {
    if (std::ssize(kept) < retention.keep) kept.insert(checkpoint.step);
  }
  keep_best(checkpoints, kept);

  const auto keep_newest = [&](const auto& accepts) {
    const auto newest = std::ranges::find_if(checkpoints, accepts);
    if (newest == checkpoints.end()) return;
    kept.insert(newest->step);
    keep_best({newest, checkpoints.end()}, kept);
  };
  // A rollback goes to the newest target, or if a collapse came first, to the newest from before that.
  for (const int64_t limit : {any_step, retention.oldest_needed}) {
    keep_newest([&](const Checkpoint& checkpoint) { return retention.is_target(checkpoint, limit); });
  }
  if (const std::optional<int64_t> audited = retention.audited_step) {
    keep_newest([&](const Checkpoint& checkpoint) { return checkpoint.step <= *audited; });
  }
  return kept;
}

}  // namespace lockstep
