#include "lockstep/train/commands.hpp"
#include "train/journal.hpp"
#include "train/scoring.hpp"
#include "train/sharing.hpp"
#include "train/task.hpp"

namespace lockstep {

EvalEvent evaluate_run(const Environment& environment, const std::filesystem::path& run,
                       std::span<const std::string> overrides) {
  World& world = environment.world;
  Journal journal(world, environment.terminal);
  std::optional<Checkpoint> saved;
  on_leader(world, "loading the checkpoint", [&] {
    saved = open_checkpoint(run, journal);
    saved->optimizer.clear();
  });
  share(world, saved);

  RunOptions options;
  world.together("reading the config",
                 [&] { options = read_run_options(Config::parse(saved->identity.config, run, overrides)); });
  const Task task = open_task(world, options);
  const std::string key = task.data.eval ? "data.eval" : "data.train";
  if (!task.data.eval) {
    journal.publish(
        Notice{.text = "the run has no data.eval or data.holdout, so this scores its training data", .warning = true});
  }
  if (overrides.empty() && saved->identity.fingerprints[key] != task.identity.fingerprints.at(key)) {
    journal.publish(Notice{.text = key + " has changed since the checkpoint was saved", .warning = true});
  }

  Workload workload = task.workload();
  workload.train_samples = workload.probe_samples = 0;
  workload.eval_samples = task.scored_data().size();
  Device device = environment.open_device(options);
  Runtime runtime(world, device, task.model, workload);
  world.together("restoring the model", [&] { runtime.set_weights(saved->model); });
  return score(world, runtime, task, saved->step, journal);
}

}  // namespace lockstep
