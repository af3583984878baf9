#include <atomic>
#include <cstdlib>

#include "cli/commands.hpp"
#include "cli/job.hpp"
#include "lockstep/cli/training.hpp"
#include "lockstep/launch/slurm.hpp"
#include "lockstep/observe/terminal.hpp"
#include "lockstep/system/mpi_daemon.hpp"
#include "lockstep/system/stop_signals.hpp"
#include "lockstep/watchdog/monitor.hpp"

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
                          arguments.request.fresh && !slurm_job_was_requeued());
}

/// What lockstep-run does for a Slurm job, for ranks that srun or mpirun has started. It listens to the run's events.
class SlurmDuties final : public Listener {
 public:
  SlurmDuties(World& world, Listener& terminal)
      : terminal_(terminal), is_on_duty_(world.is_leader() && slurm_job_id() && !std::getenv(monitor_variable)) {
    if (!is_on_duty_) return;
    // On several hosts, the survivors' save sees to this.
    if (world.host_count() == 1) hold_.emplace(DaemonHold::Cause::stop_signal);
    // Slurm's signal also ends mpirun's daemons on other nodes, which looks like their loss.
    on_abort_ = world.on_abort([this](const Error& error) {
      const bool may_be_signalled = error.code() == ExitCode::rank_lost && std::getenv("OMPI_COMM_WORLD_SIZE");
      if (error.code() == ExitCode::preempted || may_be_signalled) requeue();
    });
  }

  void publish(const RunEvent& event) override {
    if (const auto* start = std::get_if<StartEvent>(&event)) first_step_ = saved_step_ = start->step;
    if (const auto* saved = std::get_if<CheckpointEvent>(&event)) saved_step_ = saved->step;
    terminal_.publish(event);
  }

  void requeue() const {
    if (!is_on_duty_) return;
    requeue_if_due({.warned = sigusr1_received(),
                    .first_step = first_step_ < 0 ? std::nullopt : std::optional(first_step_.load()),
                    .saved_step = saved_step_});
  }

 private:
  Listener& terminal_;
  bool is_on_duty_;
  // The watchdog's thread reads these.
  std::atomic<int64_t> first_step_ = -1;
  std::atomic<int64_t> saved_step_ = 0;
  std::optional<DaemonHold> hold_;
  std::shared_ptr<void> on_abort_;
};

}  // namespace

ExitCode run_training(const std::function<RunOptions()>& load_options, const TrainRequest& request) {
  Terminal terminal;
  return run_job(load_options, terminal, [&](const Environment& environment, const RunOptions& options) {
    SlurmDuties slurm(environment.world, environment.terminal);
    const Environment heard{.world = environment.world,
                            .terminal = slurm,
                            .open_device = environment.open_device,
                            .screen = environment.screen};
    const std::optional<std::string> id = slurm_job_id();
    const auto batch_job =
        id ? std::optional(BatchJob{.id = *id, .was_requeued = slurm_job_was_requeued()}) : std::nullopt;
    if (train(heard, options, request, batch_job) == RunStatus::done) return ExitCode::done;
    if (environment.world.is_leader()) {
      terminal.publish(Notice{
          .text = fmt::format("Run the same command to go on{}.", request.fresh ? ", but without --fresh" : "")});
    }
    slurm.requeue();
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
                        {"--drill", "Rehearse a fault: nan_grad, bad_grad, spike, bitflip, hang, crash or preempt",
                         &given->request.drills, "KIND@STEP[:RANK]"}},
          .examples = {"lockstep train net.json", "lockstep train net.json --set optimizer.lr=0.1 --run-dir runs/fast",
                       "lockstep-run --nproc-per-node 2 train net.json --drill hang@50:1"},
          .run = [given] { return run_training([&] { return load_options(*given); }, given->request); }};
}

}  // namespace lockstep
