#include "train/supervisor.hpp"

#include <algorithm>

#include "lockstep/runtime/inspection.hpp"
#include "train/diagnosis.hpp"

namespace lockstep {
namespace {

RunFacts facts_of(const Task& task) {
  RunFacts facts{.classes = task.model.loss().takes_classes ? task.model.output_shape().back() : 0,
                 .guess_loss = task.data.train.targets().guess_loss,
                 .base_rate = task.options.optimizer.lr,
                 .global_batch = task.options.train.global_batch,
                 .shuffled = task.options.data.shuffle};
  for (const Parameter& parameter : task.model.parameters()) {
    facts.parameters.push_back({.name = parameter.name, .layer = parameter.layer});
  }
  return facts;
}

}  // namespace

Supervisor::Supervisor(World& world, Runtime& runtime, const Task& task, Storage& storage, Journal& journal)
    : world_(world),
      runtime_(runtime),
      task_(task),
      storage_(storage),
      journal_(journal),
      guards_(task.options.guards, facts_of(task)),
      first_state_(guards_.save()) {
  if (task.probe_samples() == 0) return;
  // Shuffled whatever the config says, since a file that is sorted by class would show the units a single class.
  const Sampler sampler({.samples = task.data.train.size(),
                         .global_batch = task.probe_samples(),
                         .seed = task.options.seed,
                         .shuffle = true});
  probe_batch_ = &probe_reader_.emplace(task.data.train, sampler, runtime.sharding()).read(1);
}

Intervention Supervisor::review(const StepReport& report) {
  if (const std::optional<Notice> notice = stragglers_.observe(report)) journal_.publish(*notice);
  // Behind an applied step the weights have moved on, and another step may be in flight.
  const bool can_diagnose = report.outcome != StepOutcome::applied && guards_.wants_diagnosis(report);
  const Diagnosis diagnosis = can_diagnose ? diagnose(world_, runtime_, task_, report) : Diagnosis{};
  const Schedule& schedule = task_.schedule;
  return log_all(guards_.judge(report, schedule.lr > 0 ? schedule.rate(report.step) / schedule.lr : 1, diagnosis));
}

bool Supervisor::examination_due(int64_t step) const { return guards_.probe_due(step) || replica_check_due(step); }

Intervention Supervisor::examine(int64_t step, bool before_save) {
  if (world_.size() > 1 && (before_save || replica_check_due(step))) {
    if (Intervention intervention = log_all(guards_.judge(hash_replicas(world_, runtime_)))) return intervention;
  }
  return guards_.probe_due(step) ? log_all(guards_.judge(run_probe())) : std::nullopt;
}

void Supervisor::list_action(Ledger& ledger, const GuardEvent& event) {
  // The steps after the last checkpoint run again on a resume, and so do their actions.
  const std::string line = action_line(event);
  if (std::ranges::count(ledger.actions, line) == 0) ledger.actions.push_back(line);
}

void Supervisor::log(const GuardEvent& event) {
  journal_.publish(event);
  if (event.action == GuardAction::warn) return;
  Ledger ledger = storage_.ledger();
  list_action(ledger, event);
  storage_.record(ledger);
}

EndEvent Supervisor::conclude(RunStatus status, int64_t step) {
  const bool can_probe = status != RunStatus::failed && probe_batch_ != nullptr;
  EndEvent end = guards_.conclude(status, can_probe ? std::optional(run_probe()) : std::nullopt);
  end.step = step;
  for (const std::string& action : storage_.ledger().actions) end.summary += "\n  " + action;
  return end;
}

void Supervisor::restore(const std::optional<std::string>& saved) {
  guards_.restore(saved.value_or(first_state_));
  guards_.set_history({.rollbacks = storage_.ledger().rollbacks, .lr_scale = storage_.ledger().lr_scale});
}

Intervention Supervisor::log_all(const GuardEvents& events) {
  for (const GuardEvent& event : events) {
    if (event.action == GuardAction::rollback || event.action == GuardAction::stop) return event;
    log(event);
  }
  return std::nullopt;
}

bool Supervisor::replica_check_due(int64_t step) const {
  return world_.size() > 1 && is_due(step, task_.options.distributed.check_replicas_every);
}

Probe Supervisor::run_probe() {
  expect(probe_batch_ != nullptr, "the guards ask for no probe while the stall guard is off");
  return probe(runtime_, *probe_batch_);
}

}  // namespace lockstep
