#include "lockstep/train/run_facts.hpp"

#include <algorithm>

#include "lockstep/setup/as_in_file.hpp"
#include "lockstep/train/diagnosis.hpp"

namespace lockstep {
namespace {

// The guards judge the model as a whole, so they allow for the boldest of its groups.
void add_optimizer_facts(const RunSetup& setup, RunFacts& facts) {
  const OptimizerOptions& options = setup.options.optimizer;
  facts.base_rate = options.lr();
  facts.ema_decay = options.ema_decay.value_or(0);
  facts.top_lr_scale = 0;
  for (const Parameter& parameter : setup.model.parameters()) {
    if (parameter.role != Role::trained) continue;
    const ParameterGroup& group = options.group_of(parameter);
    facts.top_lr_scale = std::max(facts.top_lr_scale, options.lr_scale(group));
    facts.momentum = std::max(facts.momentum, group.optimizer.momentum);
    facts.adaptive = facts.adaptive || group.optimizer.adaptive;
  }
}

}  // namespace

RunFacts run_facts(const RunSetup& setup) {
  const ObjectiveTraits traits = setup.model.objective().traits();
  const ChanceLevel chance = setup.model.objective().chance(setup.data.train, setup.data.eval);
  const TargetSummary& targets = setup.data.train.targets();
  RunFacts facts{
      .classes = traits.classes,
      .guess_loss = chance.loss,
      .guess_name = chance.name,
      .least_loss = chance.least_loss,
      .rarest_loss = chance.rarest_loss,
      .eval_guess_loss = chance.eval_loss,
      .eval_outliers = setup.eval_outliers,
      .global_batch = setup.options.train.global_batch,
      .steps_per_epoch = setup.sampler.steps_per_epoch(),
      .shuffled = setup.options.data.shuffle,
      .fine_tunes = setup.options.model.init_from && traits.classes > 0 && setup.model.input().dtype == DType::i32,
      .branches = setup.model.has_branches(),
      .takes_class_weights = traits.takes_class_weights};
  if (setup.options.guards.spike == GuardPolicy::recover) {
    facts.clipped_targets = as_in_file(
        {.tensor = "target", .sample_ids = targets.outliers.sample_ids, .bad_value = targets.outliers.farthest},
        setup.data.train, setup);
  }
  for (const Activation& activation : setup.model.activations()) {
    if (activation.live.saturates()) facts.saturating_layers.insert(activation.layer);
  }
  if (setup.model.loss_names().size() > 1) facts.losses = setup.model.loss_names();
  add_optimizer_facts(setup, facts);
  for (const Parameter& parameter : setup.model.parameters()) {
    if (parameter.role == Role::trained)
      facts.parameters.push_back({.name = parameter.name, .layer = parameter.layer, .loss = parameter.loss});
  }
  return facts;
}

}  // namespace lockstep
