#include "lockstep/launch/launch.hpp"

#include "launch/attempt.hpp"
#include "lockstep/comm/say.hpp"

namespace lockstep {

int launch(const LaunchOptions& options) {
  const SignalQueue signals;
  const JobLayout layout = plan_layout(options);
  RankOutput output(options, layout.ranks());

  LaunchOptions next = options;
  for (int restarts = 1;; ++restarts) {
    const Outcome outcome = run_attempt(next, layout, signals, output);
    if (outcome.error) output.note(fmt::format("error: {}\n", *outcome.error));
    // Any other failure would only happen again.
    const bool lost_rank = outcome.exit_code == static_cast<int>(ExitCode::rank_lost);
    if (!lost_rank || outcome.asked_to_stop || restarts > options.max_restarts) {
      if (outcome.error) say_error(*outcome.error);
      return outcome.exit_code;
    }
    say_warning(fmt::format("{}\n  Restarting the job ({} of {}).", outcome.error.value_or("a rank was lost."),
                            restarts, options.max_restarts));
    // Until the first step, the old run may not have been moved aside yet, and the new one has nothing to lose.
    if (outcome.began_training) std::erase(next.command, "--fresh");
  }
}

}  // namespace lockstep
