#include "cli/commands.hpp"
#include "cli/job.hpp"
#include "lockstep/evaluate/new_data.hpp"
#include "lockstep/observe/metrics_file.hpp"

namespace lockstep {
namespace {

struct EvalArguments {
  RunChoice choice;
  std::optional<std::string> data;
  std::optional<std::string> labels;
};

ExitCode run_eval(const EvalArguments& arguments) {
  if (arguments.labels && !arguments.data) refuse("--labels goes with --data, which names the inputs.");
  return run_job({}, [&](const Environment& environment) {
    const EvalEvent scores = arguments.data ? evaluate_new_data(environment, arguments.choice,
                                                                {.path = *arguments.data, .labels = arguments.labels})
                                            : evaluate_run(environment, arguments.choice);
    print_result(environment.world, to_json_line(scores));
    return ExitCode::done;
  });
}

}  // namespace

Command eval_command() {
  const auto given = std::make_shared<EvalArguments>();
  return {
      .name = "eval",
      .summary = "Print a checkpoint's loss and metrics as JSON",
      .arguments = {run_argument(given->choice.run),
                    {"--data", "Score this file or folder, read as the training data was, in place of the run's own",
                     &given->data, "FILE"},
                    {"--labels", "The labels, if --data is an array of inputs", &given->labels, "FILE"},
                    best_argument(given->choice.best),
                    overrides_argument(given->choice.overrides)},
      .examples = {"lockstep eval runs/net", "lockstep eval runs/net --best", "lockstep eval runs/net --data test.csv",
                   "lockstep eval runs/net --data x.npy --labels y.npy"},
      .run = [given] { return run_eval(*given); }};
}

}  // namespace lockstep
