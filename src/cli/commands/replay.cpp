#include "cli/commands.hpp"
#include "cli/job.hpp"
#include "lockstep/observe/terminal.hpp"
#include "lockstep/train/train.hpp"

namespace lockstep {
namespace {

ExitCode run_replay(const std::string& incident) {
  Terminal terminal;
  return run_job(WorldOptions{.has_nothing_to_save = true}, terminal, [&](const Environment& environment) {
    replay(environment, incident);
    return ExitCode::done;
  });
}

}  // namespace

Command replay_command() {
  const auto incident = std::make_shared<std::string>();
  return {.name = "replay",
          .summary = "Run a bad step again in one process, op by op",
          .arguments = {{"INCIDENT_DIR", "A folder in a run's incidents/", incident.get()}},
          .examples = {"lockstep replay runs/net/incidents/step-00000123"},
          .run = [incident] { return run_replay(*incident); }};
}

}  // namespace lockstep
