#include "cli/commands.hpp"
#include "cli/job.hpp"
#include "lockstep/aten/supported_ops.hpp"

namespace lockstep {

Command ops_command() {
  return {.name = "ops",
          .summary = "List the PyTorch ops that an exported model may use",
          .examples = {"lockstep ops | grep pool"},
          .run = [] {
            return run_job({}, [](const Environment& environment) {
              print_result(environment.world, aten::supported_ops());
              return ExitCode::done;
            });
          }};
}

}  // namespace lockstep
