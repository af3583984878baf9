#include "train/recovery/rollback_targets.hpp"

#include <algorithm>

#include "lockstep/checkpoint/config_change.hpp"
#include "lockstep/guard/guards.hpp"
#include "lockstep/train/run_facts.hpp"
#include "train/recovery/saved_optimizer.hpp"

namespace lockstep {
namespace {

/// Whether the updates after `saved` follow other settings than those before it, which are then the first suspect for
/// any trouble. A lower rate is no suspect: it is the cure for trouble that had begun.
bool precedes_new_settings(const Checkpoint& saved, const RunIdentity& now, const OptimizerOptions& optimizer,
                           std::span<const Parameter> parameters) {
  const auto steers_updates = [](const Change& change) {
    return (change.lies_under("optimizer") && change.key != "optimizer.ema_decay") || change.lies_under("schedule") ||
           change.key == "train.clip_grad_norm" || change.key == "precision";
  };
  return !lowers_a_rate(saved.identity, optimizer, parameters) &&
         std::ranges::any_of(changes_between(saved.identity, now), steers_updates);
}

}  // namespace

// In reproducible mode, a save that a clock or a signal caused must not change where a rollback leads.
bool may_be_target(const RunOptions& options, int64_t step) {
  return !options.train.reproducible || is_due(step, options.checkpoint.every);
}

TargetRule target_rule(const RunSetup& setup) {
  return [options = setup.options, facts = run_facts(setup), identity = setup.identity,
          parameters = setup.model.parameters()](const Checkpoint& saved, int64_t healthy_step) {
    if (saved.step <= healthy_step && saved.rollback_target) return true;
    Guards then(options.guards, facts);
    then.restore(saved.state);
    if (!then.healthy()) return false;
    // The mark is not enough, since format 1 gave it only to the saves of checkpoint.every.
    if (saved.step <= healthy_step && may_be_target(options, saved.step)) return true;
    // No step under the old settings will ever prove this save healthy.
    const Verdict verdict = then.conclude(RunStatus::done, std::nullopt).verdict;
    return verdict != Verdict::stalled && verdict != Verdict::diverged &&
           precedes_new_settings(saved, identity, options.optimizer, parameters);
  };
}

}  // namespace lockstep
