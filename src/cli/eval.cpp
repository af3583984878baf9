#include "cli/eval.hpp"

#include "cli/job.hpp"
#include "lockstep/observe/metrics_file.hpp"
#include "lockstep/observe/terminal.hpp"

namespace lockstep {

ExitCode run_eval(const EvalArguments& arguments) {
  Terminal terminal(stderr);  // Standard output is for the result alone.
  return run_job({.has_nothing_to_save = true}, terminal, [&](const Environment& environment) {
    const EvalEvent result = evaluate_run(environment, arguments.run, arguments.overrides);
    environment.world.together("printing the result", [&] {
      if (!environment.world.is_leader()) return;
      if (std::fputs(to_json_line(result).c_str(), stdout) < 0 || std::fflush(stdout) != 0) {
        refuse("cannot write the result to standard output");
      }
    });
    return ExitCode::done;
  });
}

}  // namespace lockstep
