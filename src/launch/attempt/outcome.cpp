#include "launch/attempt/outcome.hpp"

#include <csignal>

#include "launch/mpirun.hpp"

namespace lockstep {
namespace {

constexpr int killed_by(int signal) { return 128 + signal; }

// Only the exit code and the error.
Outcome read_exit(const Ending& ending) {
  const JobState& state = ending.state;
  if (ending.out_of_patience) return {.exit_code = killed_by(SIGINT)};
  const std::string complaints = mpirun_complaints(ending.mpirun_said);
  const auto failure = [&](ExitCode code, const std::string& message, bool with_complaints) -> Outcome {
    return {.exit_code = static_cast<int>(code),
            .error = with_complaints && !complaints.empty() ? message + "\n  mpirun said:" + complaints : message};
  };
  const int code = ending.mpirun_code.value_or(killed_by(SIGKILL));
  // A rank that refuses to join says why, and mpirun then kills those that have.
  if (code == static_cast<int>(ExitCode::bad_input) && state.arrived < ending.ranks) return {.exit_code = code};
  // The signal that stops a job also kills a rank, or a remote shell, that has yet to catch it.
  const bool is_cut_short = !state.lost.empty() || code == killed_by(SIGTERM) || (code != 0 && state.arrived == 0);
  if (ending.asked_to_stop && state.step == 0 && is_cut_short) {
    return {.exit_code = static_cast<int>(ExitCode::preempted)};
  }
  if (state.verdict) {
    return failure(state.verdict->code(), state.verdict->what(),
                   state.verdict->code() == ExitCode::rank_lost && state.step == 0);
  }

  // mpirun's own failures come out as 1 too, but then no rank has arrived.
  const bool is_locksteps = code == static_cast<int>(ExitCode::preempted) ||
                            (code <= static_cast<int>(ExitCode::storage) && (code != 1 || state.arrived > 0));
  if (is_locksteps) return {.exit_code = code};
  if (state.arrived == 0 && code != killed_by(SIGKILL) && code != killed_by(SIGTERM)) {
    return failure(ExitCode::bad_input, fmt::format("the job did not start: mpirun ended with code {}.", code), true);
  }
  return failure(ExitCode::rank_lost,
                 fmt::format("mpirun ended with code {}, when {} of {} ranks had arrived: it or a rank was killed.",
                             code, state.arrived, ending.ranks),
                 true);
}

}  // namespace

Outcome conclude(const Ending& ending) {
  const JobState& state = ending.state;
  Outcome outcome = read_exit(ending);
  outcome.asked_to_stop = ending.asked_to_stop;
  outcome.step = state.step;
  outcome.noticed = state.verdict ? state.noticed : std::chrono::system_clock::now();
  outcome.lost = state.lost;
  outcome.faulty = state.faulty;
  return outcome;
}

}  // namespace lockstep
