#include "lockstep/train/run_facts.hpp"

#include <algorithm>

#include "lockstep/setup/diagnosis.hpp"

namespace lockstep {
namespace {

// The guards judge the model as a whole, so they allow for the boldest of its groups.
void add_optimizer_facts(const RunSetup& task, RunFacts& facts) {
  const OptimizerOptions& options = task.options.optimizer;
  facts.base_rate = options.lr();
  facts.ema_decay = options.ema_decay.value_or(0);
  facts.top_lr_scale = 0;
  for (const Parameter& parameter : task.model.parameters()) {
    if (parameter.role != Role::trained) continue;
    const ParameterGroup& group = options.group_of(parameter);
    facts.top_lr_scale = std::max(facts.top_lr_scale, options.lr_scale(group));
    facts.momentum = std::max(facts.momentum, group.optimizer.momentum);
    facts.adaptive = facts.adaptive || group.optimizer.adaptive;
  }
}

}  // namespace

RunFacts run_facts(const RunSetup& task) {
  const ObjectiveTraits traits = task.model.objective().traits();
  const ChanceLevel chance = task.model.objective().chance(task.data.train, task.data.eval);
  const TargetSummary& targets = task.data.train.targets();
  RunFacts facts{.classes = traits.classes,
                 .guess_loss = chance.loss,
                 .guess_name = chance.name,
                 .least_loss = chance.least_loss,
                 .rarest_loss = chance.rarest_loss,
                 .eval_guess_loss = chance.eval_loss,
                 .eval_outliers = task.eval_outliers,
                 .global_batch = task.options.train.global_batch,
                 .steps_per_epoch = task.sampler.steps_per_epoch(),
                 .shuffled = task.options.data.shuffle,
                 .branches = task.model.has_branches(),
                 .takes_class_weights = traits.takes_class_weights};
  if (task.options.guards.spike == GuardPolicy::recover) {
    facts.clipped_targets = as_in_file(
        {.tensor = "target", .sample_ids = targets.outliers.sample_ids, .bad_value = targets.outliers.farthest},
        task.data.train, task);
  }
  for (const Activation& activation : task.model.activations()) {
    if (activation.live.saturates()) facts.saturating_layers.insert(activation.layer);
  }
  add_optimizer_facts(task, facts);
  for (const Parameter& parameter : task.model.parameters()) {
    if (parameter.role == Role::trained) facts.parameters.push_back({.name = parameter.name, .layer = parameter.layer});
  }
  return facts;
}

}  // namespace lockstep
