#include "planning/start_checks.hpp"

#include <algorithm>

#include "lockstep/checkpoint/held_folder.hpp"
#include "lockstep/checkpoint/model_files.hpp"
#include "lockstep/guard/guards.hpp"
#include "lockstep/setup/broadcast.hpp"
#include "lockstep/setup/initial_weights.hpp"
#include "lockstep/train/finished_run.hpp"
#include "lockstep/train/run_facts.hpp"
#include "lockstep/train/storage.hpp"

namespace lockstep {
namespace {

// Large files and folders are not read through when they are opened, so a bad id or image shows only here.
void read_first_batches(const RunSetup& setup) {
  constexpr int64_t most_samples = 1024;
  const Dataset& data = setup.data.train;
  if (data.source().info().skips_corrupt) return;
  SampleArrays sample(data.spec(), 1);
  for (int64_t step = 1; step <= Guards::calibration_steps; ++step) {
    for (int64_t position = 0; position < std::min(setup.sampler.batch_size(step), most_samples); ++position) {
      data.read(data.sample_id(setup.sampler.index_at(step, position)), std::nullopt, sample.sample(0));
    }
  }
}

void check_finished(const RunSetup& setup, const Checkpoint& saved, const Storage& storage) {
  Guards guards(setup.options.guards, run_facts(setup));
  guards.restore(saved.state);
  const std::optional<int64_t> patience = setup.options.train.patience;
  const bool is_at_end = saved.step >= setup.total_steps();
  if (!is_at_end && (!patience || guards.evaluations_without_gain() < *patience)) return;
  FinishedRun{.options = setup.options, .step = saved.step, .stopped_early = !is_at_end}.refuse_untried(
      storage.changes());
}

}  // namespace

bool is_in_use(const Environment& environment, const RunOptions& options) {
  constexpr std::string_view purpose = "opening the run folder";
  std::string in_use;
  on_leader(environment.world, purpose, [&] {
    HeldFolder folder(options.run_dir);
    if (!folder.open_if_used()) return;
    try {
      folder.lock(environment.terminal);
    } catch (const Error& error) {
      if (error.code() != ExitCode::bad_input) throw;
      in_use = fmt::format(
          "the run folder {} is locked by another job, so this is the plan of a new run.\n"
          "  To train it meanwhile, choose another --run-dir.",
          options.run_dir.string());
      environment.terminal.publish(Notice{.text = in_use, .warning = true});
    }
  });
  return !environment.world.broadcast_text(in_use, purpose).empty();
}

StateDict check_start_elsewhere(const Environment& environment, const RunSetup& setup) {
  StateDict weights;
  if (const auto& original = setup.options.model.init_from) {
    std::error_code absent;
    const auto copy =
        std::filesystem::exists(*original, absent) ? std::nullopt : copy_of_initial_weights(setup.options.run_dir);
    weights = make_initial_weights(environment.world, setup, copy.value_or(*original), &environment.terminal);
  }
  environment.world.together("reading the first batches", [&] { read_first_batches(setup); });
  return weights;
}

StateDict check_start(const Environment& environment, const RunSetup& setup, bool fresh) {
  World& world = environment.world;
  RunLogger logger(world, environment.terminal, std::nullopt);
  Storage storage(world, logger, setup, fresh);
  if (const std::optional<Checkpoint> saved = storage.find_resume_point()) {
    on_leader(world, "checking the finished run", [&] { check_finished(setup, *saved, storage); });
    return saved->model;
  }
  StateDict weights = setup.options.model.init_from ? storage.initial_weights() : StateDict();
  world.together("reading the first batches", [&] { read_first_batches(setup); });
  return weights;
}

}  // namespace lockstep
