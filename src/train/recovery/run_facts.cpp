#include "lockstep/train/run_facts.hpp"

#include "lockstep/setup/diagnosis.hpp"

namespace lockstep {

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
                 .base_rate = task.options.optimizer.lr,
                 .global_batch = task.options.train.global_batch,
                 .steps_per_epoch = task.sampler.steps_per_epoch(),
                 .momentum = task.options.optimizer.rule.momentum,
                 .shuffled = task.options.data.shuffle,
                 .adaptive = task.options.optimizer.rule.optimizer != ops::Optimizer::sgd,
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
  for (const Parameter& parameter : task.model.parameters()) {
    if (parameter.role == Role::trained) facts.parameters.push_back({.name = parameter.name, .layer = parameter.layer});
  }
  return facts;
}

}  // namespace lockstep
