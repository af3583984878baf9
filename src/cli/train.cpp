#include "cli/train.hpp"

#include <nlohmann/json.hpp>

#include "cli/job.hpp"
#include "lockstep/observe/terminal.hpp"

namespace lockstep {
namespace {

RunOptions load_options(const TrainArguments& arguments) {
  std::vector<std::string> overrides = arguments.overrides;
  if (arguments.run_dir) {
    // As a JSON string, so that a folder called 1 or true stays a name.
    try {
      overrides.push_back("run_dir=" + Json(*arguments.run_dir).dump());
    } catch (const Json::type_error&) {
      refuse("--run-dir is not valid UTF-8, so the run folder could not record it");
    }
  }
  return read_run_options(Config::load(arguments.config, overrides));
}

}  // namespace

ExitCode run_train(const TrainArguments& arguments) {
  // The config gives the deadline for joining, so it is read first; but its mistakes wait until they can be told once.
  RunOptions options;
  std::exception_ptr mistake;
  try {
    options = load_options(arguments);
  } catch (const std::exception&) {
    mistake = std::current_exception();
  }

  Terminal terminal;
  return run_job({.timeout_s = options.distributed.timeout_s}, terminal, [&](const Environment& environment) {
    environment.world.together("reading the config", [&] {
      if (mistake) std::rethrow_exception(mistake);
    });
    const RunStatus status = train(environment, options, {.fresh = arguments.fresh, .drills = arguments.drills});
    if (status == RunStatus::done) return ExitCode::done;
    if (environment.world.is_leader()) terminal.publish(Notice{.text = "Run the same command to go on."});
    return ExitCode::preempted;
  });
}

}  // namespace lockstep
