#include "cli/commands.hpp"
#include "cli/job.hpp"
#include "lockstep/cli/training.hpp"
#include "lockstep/observe/terminal.hpp"

namespace lockstep {
namespace {

struct TrainArguments {
  std::string config;
  std::vector<std::string> overrides;
  std::optional<std::string> run_dir;
  TrainRequest request;
};

RunOptions load_options(const TrainArguments& arguments) {
  return read_run_options(Config::load(arguments.config, with_run_dir(arguments.overrides, arguments.run_dir)),
                          arguments.request.fresh);
}

}  // namespace

ExitCode run_training(const std::function<RunOptions()>& load_options, const TrainRequest& request) {
  Terminal terminal;
  return run_job(load_options, terminal, [&](const Environment& environment, const RunOptions& options) {
    if (train(environment, options, request) == RunStatus::done) return ExitCode::done;
    if (environment.world.is_leader()) {
      terminal.publish(Notice{
          .text = fmt::format("Run the same command to go on{}.", request.fresh ? ", but without --fresh" : "")});
    }
    return ExitCode::preempted;
  });
}

Command train_command() {
  const auto given = std::make_shared<TrainArguments>();
  return {.name = "train",
          .summary = "Train a model, or go on from the run folder's newest checkpoint",
          .arguments = {config_argument(given->config),
                        overrides_argument(given->overrides),
                        {"--run-dir", "Where metrics and checkpoints go", &given->run_dir, "DIR"},
                        {"--fresh", "Move the old run aside, and start at step 0", &given->request.fresh},
                        {"--profile", "Print the time of each op and phase, and write a Chrome trace",
                         &given->request.profile},
                        {"--drill", "Rehearse a fault: nan_grad, spike, bitflip, hang, crash or preempt",
                         &given->request.drills, "KIND@STEP[:RANK]"}},
          .examples = {"lockstep train net.json", "lockstep train net.json --set optimizer.lr=0.1 --run-dir runs/fast",
                       "lockstep-run --nproc-per-node 2 train net.json --drill hang@50:1"},
          .run = [given] { return run_training([&] { return load_options(*given); }, given->request); }};
}

}  // namespace lockstep
