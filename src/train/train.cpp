#include <utility>

#include "lockstep/core/files.hpp"
#include "lockstep/setup/batch_norms.hpp"
#include "lockstep/setup/broadcast.hpp"
#include "lockstep/setup/full_ranks.hpp"
#include "lockstep/setup/preprocessing.hpp"
#include "lockstep/setup/self_check.hpp"
#include "lockstep/setup/warnings.hpp"
#include "lockstep/train/finished_run.hpp"
#include "lockstep/train/train.hpp"
#include "train/profile_report.hpp"
#include "train/restart.hpp"
#include "train/snapshot.hpp"
#include "train/start_up_stop.hpp"
#include "train/trainer.hpp"

namespace lockstep {
namespace {

std::string precision_in_use(const RunOptions& options, const Backend& backend) {
  if (backend.precision() == Precision::bf16) return "bf16";
  return options.precision == PrecisionChoice::tf32 && !backend.is_host() ? "tf32" : "fp32";
}

void announce_start(World& world, RunLogger& logger, const RunSetup& setup, const Runtime& runtime,
                    const Backend& backend, int64_t step) {
  tell_of(setup, logger);
  logger.publish(opening_summary(setup, world, world.all_gather(backend.description(), "the start-up lines"),
                                 runtime.shards_optimizer()));
  const std::vector<std::string>& losses = setup.model.loss_names();
  logger.publish(StartEvent{.ranks = world.size(),
                            .device = backend.name(),
                            .precision = precision_in_use(setup.options, backend),
                            .parameters = setup.model.parameter_count(),
                            .train_samples = setup.data.train.size(),
                            .step = step,
                            .total_steps = setup.total_steps(),
                            .slow_paths = runtime.slow_paths(),
                            .losses = losses.size() > 1 ? losses : std::vector<std::string>()});
}

// A job can be requeued before it has moved the old run aside, so the count of its restarts does not tell.
constexpr const char* begun_by_name = ".begun-by-job";

bool has_begun_run(World& world, const BatchJob& job, const std::filesystem::path& run) {
  std::string begun_by;
  on_leader(world, "opening the run folder", [&] {
    if (is_there(run / begun_by_name)) begun_by = read_file(run / begun_by_name, 1 << 10, ExitCode::storage);
  });
  return world.broadcast_text(begun_by, "opening the run folder") == job.id;
}

void note_begun_run(World& world, const BatchJob& job, const std::filesystem::path& run) {
  on_leader(world, "preparing the run folder", [&] { write_file_atomically(run / begun_by_name, job.id); });
}

}  // namespace

RunStatus train(const Environment& environment, const RunOptions& options, const TrainRequest& request,
                const std::optional<BatchJob>& job) {
  World& world = environment.world;
  std::optional<StartUpStop> start_up(std::in_place, world);
  RunLogger logger(world, environment.terminal, environment.screen);
  const bool fresh = request.fresh && !(job && job->was_requeued && has_begun_run(world, *job, options.run_dir));
  const Handover handover = Handover::receive();
  if (!fresh) require_same_folder(world, handover, options.run_dir, logger);
  RunOptions sized = options;
  keep_passes_of(handover.full_ranks, world.size(), sized.train);
  RunSetup setup = open_training_setup(environment, sized, fresh);
  std::vector<Drill> drills = broadcast_drills(world, request.drills, setup.total_steps());

  Storage storage(world, logger, setup, fresh);
  std::optional<Checkpoint> saved = storage.find_resume_point();
  const int64_t first_step = saved ? saved->step : 0;
  const auto check_finished = [&](bool stopped_early) {
    const FinishedRun run{.options = options, .step = first_step, .stopped_early = stopped_early};
    on_leader(world, "checking the finished run", [&] { run.refuse_untried(storage.changes()); });
    return run.notice();
  };
  if (first_step >= setup.total_steps()) {
    const Notice finished = check_finished(false);
    if (owed_by(*saved) == Owed::nothing) {
      logger.publish(finished);
      return RunStatus::done;
    }
  }

  check_batch_norms(world, setup, world.size(), logger);
  Device device = saved ? environment.open_device(options) : open_checked_device(environment, setup.options);
  StateDict weights = saved ? std::move(saved->model) : storage.initial_weights();
  setup.model.keep_frozen_as_in(weights);
  Runtime runtime(world, device, setup.model, setup.workload());
  Trainer trainer(world, runtime, setup, storage, logger, std::move(drills));
  trainer.restore(std::exchange(weights, {}), std::exchange(saved, std::nullopt));

  if (trainer.has_stopped_early()) {
    logger.publish(check_finished(true));
    return RunStatus::done;
  }

  // Nothing was written before this point, so a job that is refused leaves no trace.
  start_up.reset();
  storage.begin();
  if (fresh && job) note_begun_run(world, *job, options.run_dir);
  announce_start(world, logger, setup, runtime, *device.backend, first_step);
  logger.hold_restarts(handover.restarts, first_step);
  if (!request.profile) return trainer.run();

  Profile profile = start_profile(world);
  trainer.record_into(profile);
  const RunStatus status = trainer.run();
  report_profile(world, profile, logger, environment.terminal);
  return status;
}

}  // namespace lockstep
