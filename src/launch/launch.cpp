#include "lockstep/launch/launch.hpp"

#include <sys/resource.h>

#include "launch/attempt.hpp"
#include "lockstep/core/text.hpp"
#include "lockstep/system/say.hpp"

namespace lockstep {
namespace {

// Open MPI keeps its shared memory in files, and without them hangs or crashes while it starts.
void require_room_for_mpi() {
  constexpr rlim_t mpi_file_bytes = 4 << 20;
  rlimit limit{};
  checked(::getrlimit(RLIMIT_FSIZE, &limit), "read the limit on a file's size");
  if (limit.rlim_cur > mpi_file_bytes) return;
  refuse("the limit on a file's size is {}, but Open MPI needs more than {} to start\n  Raise it with ulimit -f.",
         format_bytes(limit.rlim_cur), format_bytes(mpi_file_bytes));
}

}  // namespace

int launch(const LaunchOptions& options) {
  const SignalQueue signals;
  const JobLayout layout = plan_layout(options);
  if (layout.ranks() > 1) require_room_for_mpi();
  RankOutput output(options, layout.ranks());

  LaunchOptions next = options;
  for (int restarts = 1;; ++restarts) {
    const Outcome outcome = run_attempt(next, layout, signals, output);
    if (outcome.error) output.note(fmt::format("error: {}\n", printable(*outcome.error)));
    // Any other failure would only happen again.
    const bool lost_rank = outcome.exit_code == static_cast<int>(ExitCode::rank_lost);
    if (!lost_rank || outcome.asked_to_stop || restarts > options.max_restarts) {
      if (outcome.error) say_error(*outcome.error);
      if (outcome.error && output.run()) output.run()->report_failure(*outcome.error);
      return outcome.exit_code;
    }
    if (output.run()) output.run()->aim_restart(next.command);
    say_warning(fmt::format("{}\n  Restarting the job ({} of {}).", outcome.error.value_or("a rank was lost."),
                            restarts, options.max_restarts));
    // Until the first step, the old run may not have been moved aside yet, and the new one has nothing to lose.
    if (outcome.began_training) std::erase(next.command, "--fresh");
  }
}

}  // namespace lockstep
