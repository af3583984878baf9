// What the trainer does when another host is lost. The device applies no step whose sums the loss has spoilt, and a
// host's ranks all stop at the same point, so each surviving host holds the whole state after some step.

#include "train/trainer.hpp"

namespace lockstep {

void Trainer::save_last_completed_step(Survival& survival) try {
  logger_.hide_bar();  // Open MPI's daemon may be held, and then nobody reads the output.
  if (!settle_on_completed_step()) {
    if (snapshot_step_ != settled_) storage_.explain_missing_save(settled_, "a guard had given it up.");
    return;
  }
  survival.regroup(settled_, hash_weights(world_, runtime_));

  if (owed_ == Owed::ending || snapshot_step_ != settled_) {
    save_requested_ = true;
    if (const Intervention fault = save()) throw SharedError(ExitCode::guard_stop, fault->message);
  }
  storage_.flush();
} catch (const SharedError& error) {
  storage_.explain_missing_save(settled_, error.what());
  // The others would otherwise end the job before that is said.
  world_.all_gather({}, "the end of the save");
} catch (const Error& error) {
  world_.abort(error);
}

// Returns false if the guards have condemned that step.
bool Trainer::settle_on_completed_step() {
  try {
    while (executor_.in_flight() > 0) settle(executor_.next_report());
  } catch (const PeerLost&) {  // NOLINT(bugprone-empty-catch): the steps that remained have changed nothing.
  }
  if (is_giving_up_state_ || supervisor_.has_intervened()) return false;

  // A step that was skipped, but not yet diagnosed, is simply taken again.
  submitted_ = settled_ = supervisor_.guards().last_step();
  if (owed_ == Owed::nothing && tended_ < settled_ && must_pause()) owed_ = Owed::examination;
  if (!has_work() || has_stopped_early()) owed_ = Owed::ending;
  return true;
}

}  // namespace lockstep
