#include "cli/replay.hpp"

#include "cli/job.hpp"
#include "lockstep/observe/terminal.hpp"

namespace lockstep {

ExitCode run_replay(const std::string& incident) {
  Terminal terminal;
  return run_job({.has_nothing_to_save = true}, terminal, [&](const Environment& environment) {
    replay(environment, incident);
    return ExitCode::done;
  });
}

}  // namespace lockstep
