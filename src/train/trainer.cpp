#include "train/trainer.hpp"

#include <cmath>
#include <utility>

#include "lockstep/core/text.hpp"
#include "lockstep/setup/evaluation_interval.hpp"
#include "lockstep/system/clock.hpp"
#include "train/recovery/cut_rate.hpp"
#include "train/recovery/rollback_targets.hpp"

namespace lockstep {

Trainer::Trainer(World& world, Runtime& runtime, const RunSetup& setup, Storage& storage, RunLogger& logger,
                 std::vector<Drill> drills)
    : world_(world),
      runtime_(runtime),
      setup_(setup),
      storage_(storage),
      logger_(logger),
      executor_(runtime),
      loader_(setup.data.train, setup.sampler, runtime.sharding()),
      supervisor_(world, runtime, setup, storage, logger),
      drills_(world, runtime, storage, std::move(drills)),
      auditor_(world, runtime, setup, storage, drills_),
      scorer_(world, runtime, logger),
      optimizer_check_(world, supervisor_, setup.options.guards.nonfinite),
      log_(setup, logger),
      eval_every_(evaluation_interval(setup)),
      least_patient_steps_(least_patient_steps(setup)) {}

RunStatus Trainer::loop() {
  while (has_work()) {
    if (owed_ != Owed::nothing) {
      catch_up();
    } else {
      submit();
      // The newest step stays in flight while the one before is judged, so the device never waits for the host.
      while (executor_.in_flight() >= (must_pause() ? 1 : report_lag)) settle(executor_.next_report());
      if (executor_.in_flight() > 0) continue;
      if (tended_ < settled_) run_periodic_work();
    }
    if (has_stopped_early()) break;
    if (stop_requested_ && has_work()) return RunStatus::preempted;
  }
  return RunStatus::done;
}

RunStatus Trainer::run() {
  const auto last_words = world_.on_abort([this](const Error& error) {
    logger_.write_last_words(
        {.step = settled_, .status = RunStatus::failed, .verdict = latest_verdict_, .summary = error.what()});
  });
  log_.start();
  drills_.warn_of_missed(settled_, logger_);
  const std::unique_ptr<Survival> survival = world_.outlive_other_hosts();
  RunStatus status = RunStatus::failed;
  try {
    status = train_to_end();
  } catch (const PeerLost&) {
    save_last_completed_step(*survival);
    survival->end();
  }
  return status;
}

RunStatus Trainer::train_to_end() {
  RunStatus status = RunStatus::failed;
  try {
    status = loop();
    storage_.flush();
    // After the save, which a job that must stop has little time for.
    if (const Intervention fault = auditor_.audit_last(settled_)) carry_out(*fault);
    EndEvent end = supervisor_.conclude(status, settled_);
    if (is_out_of_patience() && settled_ < setup_.total_steps()) {
      end.summary += fmt::format(
          "\n  It stopped early, after {} without a new lowest loss (train.patience). To use the best "
          "checkpoint, add --best to eval, predict, generate or export.",
          count_of(supervisor_.guards().evaluations_without_gain(), "evaluation"));
    }
    logger_.publish(end);
    logger_.check();
  } catch (const SharedError& error) {
    status = error.code() == ExitCode::guard_stop ? RunStatus::stopped : RunStatus::failed;
    executor_.abandon();
    const EndEvent end = auditor_.ending() ? *auditor_.ending() : supervisor_.conclude(status, settled_);
    // A guard's stop has an event of its own.
    status == RunStatus::stopped ? logger_.publish(end) : logger_.publish_failure(end, error);
    throw;
  } catch (const PeerLost&) {
    throw;
  } catch (const Error& error) {
    world_.abort(error);  // Before unwinding, since the other ranks may be inside a collective.
  }
  return status;
}

void Trainer::restore(const StateDict& weights, const std::optional<Checkpoint>& saved) {
  submitted_ = settled_ = tended_ = snapshot_step_ = saved ? saved->step : 0;
  std::span<const HostTensor> optimizer;
  if (saved) optimizer = optimizer_check_.usable_state(*saved, logger_);
  const bool has_average = saved && !saved->average.empty();
  runtime_.set_weights(weights);
  world_.together("restoring the model", [&] {
    executor_.set_optimizer_state(optimizer, has_average);
    if (saved) supervisor_.restore(saved->state);
  });
  if (has_average) runtime_.set_averages(saved->average);
  if (!saved) supervisor_.start(executor_, loader_);
  owed_ = saved ? owed_by(*saved) : Owed::nothing;
  eval_loss_ = saved ? saved->eval_loss : std::nullopt;
  is_giving_up_state_ = false;
}

void Trainer::catch_up() {
  save_requested_ = true;  // Replaces the checkpoint that owes the work.
  if (owed_ == Owed::examination) return run_periodic_work();
  if (owed_ == Owed::evaluation) return evaluate_and_save();
  owed_ = Owed::nothing;
  if (const Intervention intervention = save()) carry_out(*intervention);
}

bool Trainer::is_out_of_patience() const {
  const std::optional<int64_t> patience = setup_.options.train.patience;
  const Guards& guards = supervisor_.guards();
  return patience && guards.evaluations_without_gain() >= *patience &&
         guards.steps_without_gain() >= least_patient_steps_;
}

void Trainer::submit() {
  const int64_t step = ++submitted_;
  world_.set_step(step);
  world_.advance("waiting for data");
  const Stopwatch fetching;
  const Batch& batch = loader_.fetch(step);
  const double data_ms = 1000 * fetching.seconds();
  storage_.poll();
  StepRequest request{.learning_rate = setup_.schedule.rate(step) * storage_.recovery().lr_scale,
                      .limits = supervisor_.limits(step, batch.global_samples),
                      .stop = world_.stop_requested() || logger_.has_failed(),
                      .save = storage_.timed_save_due(),
                      .data_ms = data_ms};
  drills_.strike(step, request);
  executor_.submit(batch, request);
}

bool Trainer::must_pause() const {
  return save_due(submitted_) || evaluation_due(submitted_) || supervisor_.examination_due(submitted_) ||
         auditor_.is_due(submitted_) || drills_.pause_due(submitted_) || optimizer_check_.is_urgent();
}

void Trainer::settle(const StepReport& report) {
  const int64_t step = report.step;  // Looking into it overwrites the report.
  if (report.outcome == StepOutcome::rescale || supervisor_.look_first(report, executor_)) {
    submitted_ = step - 1;  // It runs again, and brings the ranks' requests again.
    return;
  }
  stop_requested_ = stop_requested_ || report.stop_requested;
  save_requested_ = save_requested_ || report.save_requested;
  // The steps behind a skipped one were dropped.
  if (report.outcome != StepOutcome::applied) submitted_ = report.step;
  settled_ = report.step;
  eval_loss_.reset();
  optimizer_check_.observe(report);
  drills_.retire(report.step);
  log_.add(report, executor_.last_finish());
  if (const Intervention intervention = supervisor_.review(report, executor_)) carry_out(*intervention);
}

// All that needs the weights to stand still.
void Trainer::run_periodic_work() {
  owed_ = Owed::examination;
  if (auditor_.is_due(settled_)) {
    if (const Intervention fault = auditor_.audit(settled_)) return carry_out(*fault);
  }
  const bool holds_audited = !save_due(settled_) && auditor_.grants_copy(settled_);
  const bool may_save = save_due(settled_) || evaluation_due(settled_) || holds_audited;
  if (const Intervention intervention = supervisor_.examine(settled_, may_save)) return carry_out(*intervention);
  if (optimizer_check_.is_urgent()) {
    if (const Intervention intervention = optimizer_check_.examine(executor_.optimizer_state()))
      return carry_out(*intervention);
  }
  evaluate_and_save(holds_audited);
}

void Trainer::evaluate_and_save(bool holds_audited) {
  owed_ = evaluation_due(settled_) ? Owed::evaluation : Owed::nothing;
  if (owed_ == Owed::evaluation) eval_loss_ = evaluate();
  const bool is_best = eval_loss_ && std::isfinite(*eval_loss_) && supervisor_.guards().evaluations_without_gain() == 0;
  if ((is_best && !may_hold_best(setup_)) || is_out_of_patience()) save_requested_ = true;
  if (is_best) storage_.drop_held();
  tended_ = settled_;
  Intervention intervention = is_best || save_due(settled_) ? save() : std::nullopt;
  if (holds_audited && !intervention) intervention = hold_audited();
  if (intervention) carry_out(*intervention);
}

std::optional<double> Trainer::evaluate() {
  const auto pause = logger_.pause_for("evaluating");
  const std::optional<EvalEvent> evaluation =
      scorer_.score(*setup_.data.eval, settled_, [this] { return stop_requested_ || world_.stop_requested(); });
  if (!evaluation) {
    stop_requested_ = true;
    return std::nullopt;
  }
  owed_ = Owed::nothing;
  logger_.publish(*evaluation);
  supervisor_.review(*evaluation);
  // Of several losses, a low one may only mean that its opponent is weak. So no checkpoint is the best by it.
  const bool ranks_checkpoints = evaluation->losses.empty() || setup_.options.train.patience;
  return ranks_checkpoints ? std::optional(evaluation->loss) : std::nullopt;
}

bool Trainer::evaluation_due(int64_t step) const {
  return setup_.data.eval && (owed_ == Owed::evaluation || step == setup_.total_steps() || is_due(step, eval_every_));
}

bool Trainer::save_due(int64_t step) const {
  return stop_requested_ || save_requested_ || step == setup_.total_steps() ||
         is_due(step, setup_.options.checkpoint.every);
}

Intervention Trainer::save() {
  const Guards& guards = supervisor_.guards();
  const bool is_written = save_due(settled_);
  if (is_written) storage_.flush();  // First, so that there are never two snapshots in memory.
  std::vector<HostTensor> optimizer = executor_.optimizer_state();
  if (Intervention intervention = optimizer_check_.examine(optimizer)) return intervention;
  storage_.hold([&] { return snapshot(std::move(optimizer)); }, guards.newest_healthy_step());
  snapshot_step_ = settled_;
  if (is_written) storage_.write_held();
  save_requested_ = false;
  latest_verdict_ = guards.conclude(RunStatus::failed, std::nullopt).verdict;
  return std::nullopt;
}

Intervention Trainer::hold_audited() {
  std::vector<HostTensor> optimizer = executor_.optimizer_state();
  if (Intervention intervention = optimizer_check_.examine(optimizer)) return intervention;
  storage_.hold_audited([&] { return snapshot(std::move(optimizer)); }, supervisor_.guards().newest_healthy_step());
  return std::nullopt;
}

Checkpoint Trainer::snapshot(std::vector<HostTensor> optimizer) const {
  const StateDict weights = copy_weights(runtime_);
  return {.step = settled_,
          .model = weights,
          .optimizer = std::move(optimizer),
          .average = executor_.has_average() ? with_averages(runtime_, weights) : StateDict(),
          .state = with_owed(supervisor_.save(), owed_),
          .rollback_target = may_be_target(setup_.options, settled_) && supervisor_.guards().healthy(),
          .eval_loss = eval_loss_};
}

void Trainer::carry_out(const GuardEvent& intervention) {
  is_giving_up_state_ = true;
  executor_.abandon();
  const Intervention fault =
      intervention.guard == GuardKind::audit ? intervention : auditor_.rule_out_devices(settled_);
  if (fault) auditor_.go_back(*fault, logger_);
  if (intervention.action == GuardAction::rollback) return roll_back(intervention);
  const bool is_incurable =
      intervention.guard == GuardKind::stall || storage_.recovery().rollbacks >= setup_.options.guards.max_rollbacks;
  const bool blames_model =
      is_incurable && intervention.guard != GuardKind::replicas && intervention.cause != "bad_input";
  storage_.give_up(blames_model ? std::optional(supervisor_.guards().newest_healthy_step()) : std::nullopt);
  logger_.publish(intervention);
  throw SharedError(ExitCode::guard_stop, intervention.message);
}

void Trainer::roll_back(GuardEvent rollback) {
  const std::optional<Checkpoint> target = storage_.roll_back(rollback.to_step.value_or(0), [&](int64_t to_step) {
    rollback = supervisor_.guards().settle_rollback(rollback, to_step);
    RecoveryState recovery = storage_.recovery();
    ++recovery.rollbacks;
    recovery.lr_scale = rollback.lr_scale.value_or(recovery.lr_scale);
    if (recovery.lr_scale != 1) note_cut_rates(recovery, setup_.options.optimizer);
    recovery.actions.push_back(action_line(rollback));
    return recovery;
  });
  logger_.publish(rollback);
  restore(target ? target->model : storage_.initial_weights(), target);
  // On the weights that were given up, an audit may have seen nothing.
  if (const Intervention fault = auditor_.audit(settled_)) carry_out(*fault);
}

}  // namespace lockstep
