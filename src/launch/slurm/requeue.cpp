#include <array>
#include <sstream>

#include "launch/slurm/srun.hpp"
#include "lockstep/launch/slurm.hpp"
#include "lockstep/system/clock.hpp"
#include "lockstep/system/say.hpp"

namespace lockstep {
namespace {

const Stopwatch since_launch;

struct SlurmState {
  bool may_requeue = false;
  bool is_running = false;
  bool is_preempted = false;
  bool is_timed_out = false;
};

SlurmState state_of(const std::string& id) {
  std::istringstream line(ask_slurm({"squeue", "--noheader", "--states=all", "--jobs=" + id,
                                     "--Format=BatchFlag:|,Requeue:|,State:|,Reason:|,PreemptTime:|"}));
  std::array<std::string, 5> fields;
  for (std::string& field : fields) std::getline(line, field, '|');
  const auto& [batch, requeue, state, reason, preempt_time] = fields;
  return {.may_requeue = batch != "0" && requeue == "1",
          .is_running = state == "RUNNING" || state == "SIGNALING",
          .is_preempted = preempt_time.find_first_of("0123456789") != std::string::npos,
          .is_timed_out = reason == "TimeLimit"};
}

int restart_count() { return number_of(current_environment(), "SLURM_RESTART_COUNT"); }

// Unlike a preemption, the time limit comes again in every run, so a job that gains nothing would loop for ever.
void refuse_futile_requeue(const EarlyStop& stop) {
  // Sooner than this, the signal says little about how long the start takes.
  constexpr double fair_chance_s = 30;
  constexpr int most_chances = 5;
  const bool is_out_of_chances = restart_count() >= most_chances;
  if (!stop.first_step) {
    if (since_launch.seconds() < fair_chance_s && !is_out_of_chances) return;
    refuse("its time ran out before its first step, as it would again. Raise --time");
  }
  if (stop.saved_step <= *stop.first_step) refuse("it has saved no new step, so it would repeat the same ones");
  if (*stop.first_step == 0 && is_out_of_chances) {
    refuse("it has run {} times, and has begun this run at step 0. Give it the same run folder each time",
           restart_count() + 1);
  }
}

}  // namespace

std::optional<std::string> slurm_job_id() {
  const Variables environment = current_environment();
  const std::string id = value_of(environment, "SLURM_JOB_ID");
  if (id.empty()) return std::nullopt;
  // One task of an array has the array's own number, which stands for all of them in a command.
  return id == value_of(environment, "SLURM_ARRAY_JOB_ID") ? id + "_" + value_of(environment, "SLURM_ARRAY_TASK_ID")
                                                           : id;
}

bool slurm_job_was_requeued() { return restart_count() > 0; }

void requeue_if_due(const EarlyStop& stop) try {
  const std::optional<std::string> id = slurm_job_id();
  if (!id) return;
  // A job that Slurm is already ending was cancelled, or was preempted and has been requeued by Slurm itself.
  const SlurmState job = state_of(*id);
  const bool is_preempted = job.is_running && job.is_preempted;
  const bool is_out_of_time = job.is_timed_out || (job.is_running && stop.warned);
  if (!job.may_requeue || (!is_preempted && !is_out_of_time)) return;
  if (!is_preempted) refuse_futile_requeue(stop);
  say("", fmt::format("Requeuing job {}: {}.", *id, is_preempted ? "it is preempted" : "its time is up"));
  ask_slurm({"scontrol", "requeue", *id});
} catch (const Error& error) {
  const std::string_view cause = error.what();
  say_warning(fmt::format("the Slurm job is not requeued: {}", cause.substr(0, cause.find('\n'))));
}

}  // namespace lockstep
