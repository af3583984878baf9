#include "lockstep/launch/launch.hpp"

#include "launch/slurm/launch.hpp"
#include "launch/supervise.hpp"

namespace lockstep {

int launch(const LaunchOptions& options) {
  const SignalQueue signals;
  if (const std::optional<int> exit_code = launch_under_slurm(options, signals)) return *exit_code;
  return supervise(options, signals).exit_code;
}

}  // namespace lockstep
