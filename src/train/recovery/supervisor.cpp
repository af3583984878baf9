#include "train/recovery/supervisor.hpp"

#include <algorithm>
#include <cmath>

#include "lockstep/core/shell.hpp"
#include "lockstep/runtime/inspection.hpp"
#include "lockstep/setup/broadcast.hpp"
#include "lockstep/train/run_facts.hpp"
#include "train/recovery/incident.hpp"
#include "train/recovery/text_trials.hpp"

namespace lockstep {

Supervisor::Supervisor(World& world, Runtime& runtime, const RunSetup& setup, Storage& storage, RunLogger& logger)
    : world_(world),
      runtime_(runtime),
      setup_(setup),
      storage_(storage),
      logger_(logger),
      guards_(setup.options.guards, run_facts(setup)),
      details_(setup) {
  if (setup.probe_samples() == 0) return;
  probe_batch_ =
      &probe_reader_.emplace(setup.data.train, setup.typical_sampler(setup.probe_samples()), runtime.sharding())
           .read(1);
}

void Supervisor::start(Executor& executor, Loader& loader) {
  guards_ = Guards(setup_.options.guards, run_facts(setup_));
  recall_rollbacks();
  if (setup_.options.guards.spike == GuardPolicy::off) return;

  std::vector<StepReport> reports;
  for (int64_t step = 1; step <= Guards::calibration_steps; ++step) {
    world_.advance("waiting for data");
    reports.push_back(measure_step(executor, loader.fetch(step)));
  }
  guards_.calibrate(reports);
  executor.set_optimizer_state({});  // Measuring may have moved the fixed-point scales.
}

void Supervisor::restore(std::string_view saved) {
  guards_.restore(saved);
  recall_rollbacks();
}

StepLimits Supervisor::limits(int64_t step, int64_t samples) const {
  const bool looks_first = setup_.data.train.spec().is_uneven() && step != held_step_;
  return looks_first ? guards_.limits_to_look_first(step, samples) : guards_.limits(step, samples);
}

bool Supervisor::look_first(const StepReport& report, Executor& executor) {
  if (!guards_.is_held_back(report)) return false;
  held_step_ = report.step;
  last_report_ = report;
  StepReport once_applied = report;
  once_applied.outcome = StepOutcome::applied;
  held_texts_ = guards_.wants_diagnosis(once_applied) ? try_texts(executor, {}) : Diagnosis{};
  return true;
}

Intervention Supervisor::review(const StepReport& report, Executor& executor) {
  if (const std::optional<Notice> notice = stragglers_.observe(report)) logger_.publish(*notice);
  if (const std::optional<Details> details = details_.observe(report)) logger_.publish(*details);
  last_report_ = report;  // The executor's own is overwritten if it runs again.
  Diagnosis diagnosis;
  if (guards_.wants_diagnosis(last_report_))
    diagnosis = with_places_of_texts(look_into_step(executor), setup_, last_report_.step);
  held_step_ = 0;
  const Schedule& schedule = setup_.schedule;
  const GuardEvents events =
      guards_.judge(last_report_, schedule.lr > 0 ? schedule.rate(last_report_.step) / schedule.lr : 1, diagnosis);
  Intervention intervention = publish(events);
  const auto finding =
      std::ranges::find_if(events, [](const GuardEvent& event) { return event.action != GuardAction::warn; });
  if (last_report_.outcome != StepOutcome::applied && finding != events.end()) keep_incident(*finding);
  if (intervention && guards_.stalled_by_skips()) return guards_.name_stall(*intervention, run_probe());
  return intervention;
}

bool Supervisor::examination_due(int64_t step) const { return guards_.probe_due(step) || replica_check_due(step); }

Intervention Supervisor::examine(int64_t step, bool before_save) {
  if (world_.size() > 1 && (before_save || replica_check_due(step))) {
    if (Intervention mismatch = publish(guards_.judge(hash_replicas(world_, runtime_, replica_checks_++))))
      return mismatch;
  }
  if (!guards_.probe_due(step)) return std::nullopt;
  Intervention stall = publish(guards_.judge(run_probe()));
  if (stall) keep_incident(*stall);
  return stall;
}

EndEvent Supervisor::conclude(RunStatus status, int64_t step) {
  const bool can_probe = status != RunStatus::failed && probe_batch_ != nullptr;
  EndEvent end = guards_.conclude(status, can_probe ? std::optional(run_probe()) : std::nullopt);
  end.step = step;
  return end;
}

void Supervisor::recall_rollbacks() {
  has_intervened_ = false;
  const RecoveryState& recovery = storage_.recovery();
  guards_.set_history({.rollbacks = recovery.rollbacks, .lr_scale = recovery.lr_scale, .lines = recovery.actions});
}

Diagnosis Supervisor::look_into_step(Executor& executor) {
  if (guards_.may_clip(last_report_)) return look_into_spike(executor);
  if (last_report_.outcome != StepOutcome::nonfinite)
    return try_texts(executor, diagnose(world_, runtime_, setup_, last_report_, sane_values()));
  // A large value is blamed last, since it may be a rare sample that happens to be in the batch.
  Diagnosis diagnosis = try_texts(executor, diagnose(world_, runtime_, setup_, last_report_, {}));
  if (!diagnosis.sample_ids.empty() || !weights_are_sound(executor)) return diagnosis;
  return diagnose(world_, runtime_, setup_, last_report_, sane_values());
}

// A spike is the samples' doing only if the weights do well on others, and if it recurs. Any other is skipped.
Diagnosis Supervisor::look_into_spike(Executor& executor) {
  if (!weights_are_sound(executor)) return try_texts(executor, {});
  const Batch& batch = fraction_of_step(last_report_.step);
  StepReport again = measure_step(executor, batch);
  again.learning_rate = last_report_.learning_rate;
  const std::optional<double> norm = guards_.clip_for(again);
  if (!norm) return {};
  Diagnosis diagnosis = try_texts(executor, diagnose(world_, runtime_, setup_, last_report_, sane_values()));
  last_report_ =
      run_step(executor, batch, {.learning_rate = last_report_.learning_rate, .limits = {.clip_grad_norm = *norm}});
  if (last_report_.weights_nonfinite) diagnosis = diagnose(world_, runtime_, setup_, last_report_, {});
  diagnosis.clipped_to = norm;
  return diagnosis;
}

Diagnosis Supervisor::try_texts(Executor& executor, Diagnosis found) {
  if (!setup_.data.train.spec().is_uneven() || !found.sample_ids.empty()) return found;
  // Behind a step that was applied, the weights have moved on and another step may be in flight.
  if (last_report_.outcome == StepOutcome::applied)
    return last_report_.step == held_step_ && !held_texts_.sample_ids.empty() ? held_texts_ : found;
  const auto is_bad = [&](const StepReport& trial) {
    const bool is_spike = last_report_.outcome == StepOutcome::over_limit && guards_.clip_for(trial);
    return is_spike || !std::isfinite(trial.loss + trial.grad_norm);
  };
  const auto is_calm = [&](const StepReport& trial) { return guards_.is_calm(trial); };
  Diagnosis texts = find_bad_texts(world_, executor, setup_.data.train, fraction_of_step(last_report_.step),
                                   {.is_bad = is_bad, .is_calm = is_calm});
  return texts.sample_ids.empty() ? found : texts;
}

bool Supervisor::weights_are_sound(Executor& executor) {
  return std::ranges::any_of(guards_.calm_steps(), [&](int64_t step) {
    return guards_.is_calm(measure_step(executor, fraction_of_step(step)));
  });
}

const Batch& Supervisor::fraction_of_step(int64_t step) {
  world_.advance("reading a step's samples again");
  if (!step_reader_) step_reader_.emplace(setup_.data.train, setup_.sampler, runtime_.sharding());
  return step_reader_->read(step);
}

Intervention Supervisor::publish(const GuardEvents& events) {
  for (const GuardEvent& event : events) {
    if (event.action == GuardAction::rollback || event.action == GuardAction::stop) {
      has_intervened_ = true;
      return event;
    }
    logger_.publish(event);
  }
  return std::nullopt;
}

// A run can do without an incident, so failing to save one is only a warning.
void Supervisor::keep_incident(const GuardEvent& event) {
  on_leader(world_, "saving an incident", [&] {
    try {
      logger_.folder().within([&](const std::filesystem::path& run) {
        if (!incident_wanted(run, event)) return;
        const std::filesystem::path saved = save_incident(run, setup_, event, last_report_, runtime_.weights());
        const std::filesystem::path folder = logger_.folder().path() / saved;
        logger_.publish(Notice{.text = "To see that step op by op: lockstep replay " + as_argument(folder)});
      });
    } catch (const std::runtime_error& error) {
      logger_.publish(Notice{.text = fmt::format("step {} could not be saved for replay: {}", event.step, error.what()),
                             .warning = true});
    }
  });
}

const SaneRange& Supervisor::sane_values() {
  if (!sane_values_) {
    world_.advance("reading typical samples");
    BatchReader reader(setup_.data.train, setup_.typical_sampler(Probe::samples), Sharding{});
    sane_values_ = sane_range(reader.read(1), setup_.model);
  }
  return *sane_values_;
}

bool Supervisor::replica_check_due(int64_t step) const {
  return world_.size() > 1 && is_due(step, setup_.options.distributed.check_replicas_every);
}

Probe Supervisor::run_probe() {
  expect(probe_batch_ != nullptr, "the guards ask for no probe while the stall guard is off");
  Probe found = probe(runtime_, *probe_batch_);
  if (!found.activations.empty()) logger_.publish(details_of(found, last_report_.step));
  return found;
}

}  // namespace lockstep
