#include "cli/commands.hpp"
#include "cli/job.hpp"
#include "lockstep/planning/range_test.hpp"

namespace lockstep {
namespace {

struct FindLrArguments {
  std::string config;
  std::vector<std::string> overrides;
  std::optional<int64_t> steps;
  bool json = false;
};

ExitCode run_find_lr(const FindLrArguments& arguments) {
  return run_job(arguments.config, arguments.overrides, [&](Environment environment, const RunOptions& options) {
    if (arguments.json) environment.screen.reset();
    const RangeTest test = find_rate(environment, options, arguments.steps);
    print_result(environment.world, arguments.json ? to_json_line(test) : to_text(test));
    return ExitCode::done;
  });
}

}  // namespace

Command find_lr_command() {
  const auto given = std::make_shared<FindLrArguments>();
  return {.name = "find-lr",
          .summary = "Try learning rates in one short run that saves nothing, and suggest one",
          .arguments = {config_argument(given->config),
                        overrides_argument(given->overrides),
                        {"--steps", "The most steps to take (181)", &given->steps, "N"},
                        {"--json", "Print one JSON object", &given->json}},
          .examples = {"lockstep find-lr net.json", "lockstep-run --nproc-per-node 4 find-lr net.json --json"},
          .run = [given] { return run_find_lr(*given); }};
}

}  // namespace lockstep
