#include "launch/slurm/srun.hpp"

#include <algorithm>
#include <array>
#include <csignal>
#include <cstdio>
#include <filesystem>
#include <numeric>
#include <sstream>

#include "launch/rank_output.hpp"
#include "lockstep/system/clock.hpp"
#include "lockstep/system/interrupts.hpp"
#include "lockstep/system/say.hpp"

namespace lockstep {
namespace {

constexpr std::string_view started_line = "lockstep-run: the step has started\n";
constexpr std::string_view ended_line = "lockstep-run: the step has ended with ";

Invocation srun(const SlurmJob& job, const std::vector<std::string>& options, const std::vector<std::string>& command) {
  std::vector<std::string> arguments{"srun",
                                     fmt::format("--nodes={}", job.tasks_per_node.size()),
                                     "--cpu-bind=none",
                                     "--mpi=none",
                                     "--export=ALL",
                                     "--job-name=lockstep",
                                     "--quit-on-interrupt"};
  if (!job.nodelist.empty()) arguments.push_back("--nodelist=" + job.nodelist);
  // The launcher decides what the loss of a node means.
  arguments.insert(arguments.end(), {"--no-kill", "--kill-on-bad-exit=0", "--wait=0"});
  std::ranges::copy(options, std::back_inserter(arguments));
  std::ranges::copy(command, std::back_inserter(arguments));
  return {.arguments = arguments, .environment = without_slurms_options(current_environment())};
}

// A step gets all of the job's cores, but its GPUs by the job's own rule.
std::vector<std::string> options_for_whole_nodes(const SlurmJob& job, const Variables& environment) {
  const std::vector<int>& tasks = job.tasks_per_node;
  std::vector<std::string> options{has_gpus_per_task(environment)
                                       ? fmt::format("--ntasks={}", std::reduce(tasks.begin(), tasks.end()))
                                       : "--ntasks-per-node=1"};
  // Of a total of --gpus, Slurm 22.05 gives an overlapping step only one on each node but the last.
  const bool spreads_total = environment.contains("SLURM_GPUS") && tasks.size() > 1;
  if (!spreads_total || environment.contains("SLURM_PTY_PORT")) options.emplace_back("--overlap");
  return options;
}

class OwnStep {
 public:
  OwnStep(const Invocation& step, const SignalQueue& signals) : signals_(signals), srun_(step) {}

  std::optional<int> run() {
    constexpr double lingering_s = 5;
    attend_while([&] { return !exit_code_; });
    const Stopwatch since_end;
    attend_while([&] { return since_end.seconds() < lingering_s; });
    srun_.signal_child(SIGINT);
    attend_while([&] { return since_end.seconds() < lingering_s + 2; });
    while (pass_on()) {
    }
    shown_.finish();

    if (exit_code_) return exit_code_;
    const int code = srun_.exit_code().value_or(0);
    const bool is_signalled = code == 128 + SIGTERM || code == 128 + SIGUSR1 || code == 128 + SIGUSR2;
    if (!has_started_ && (is_signalled || signals_.has_asked_to_stop())) return std::nullopt;
    if (!has_started_) refuse("the job did not start: srun ended with code {}.", code);
    fail(ExitCode::rank_lost, "the job has lost its launcher, on the first node: srun ended with code {}.", code);
  }

 private:
  template <typename Condition>
  void attend_while(const Condition& holds) {
    while (!srun_.exit_code() && holds()) {
      wait_for_input(std::array{signals_.descriptor(), srun_.output().number(), srun_.errors().number()}, 0.2);
      pass_on();
      while (const std::optional<int> signal = signals_.next()) act_on(*signal);
    }
  }

  bool pass_on() {
    const std::string output = read_available(srun_.output());
    const std::string errors = read_available(srun_.errors());
    for (std::string_view rest = output; !rest.empty();) {
      const size_t length = std::min(rest.find('\n'), rest.size() - 1) + 1;
      shown_.write_output(0, rest.substr(0, length));
      rest.remove_prefix(length);
    }
    open_line_ += errors;
    for (size_t length = 0; (length = open_line_.find('\n') + 1) > 0; open_line_.erase(0, length)) {
      const std::string line = open_line_.substr(0, length);
      if (line == started_line) {
        has_started_ = true;
        // srun may drop a signal that comes before it has started its tasks.
        if (stop_signal_) srun_.signal_child(*stop_signal_);
      } else if (int code = 0;
                 line.starts_with(ended_line) && std::istringstream(line.substr(ended_line.size())) >> code) {
        exit_code_ = exit_code_.value_or(code);
      } else {
        shown_.write_error(0, line);
      }
    }
    return !output.empty() || !errors.empty();
  }

  void act_on(int signal) {
    if (!SignalQueue::asks_to_stop(signal)) return;
    const Interrupts::Kind kind = signal == SIGINT ? interrupts_.note() : Interrupts::Kind::echo;
    if (kind == Interrupts::Kind::first) say("", "Saving and stopping. Press Ctrl-C again to end at once.");
    if (kind == Interrupts::Kind::second) {
      exit_code_ = 128 + SIGINT;
      srun_.signal_child(SIGINT);
    } else {
      // srun passes on these two. On the others it would kill the step.
      stop_signal_ = signal == SIGUSR1 ? SIGUSR1 : SIGUSR2;
      srun_.signal_child(*stop_signal_);
    }
  }

  const SignalQueue& signals_;
  ProcessTree srun_;
  RankOutput shown_{{}, 1};
  std::string open_line_;
  Interrupts interrupts_;
  bool has_started_ = false;
  std::optional<int> stop_signal_;
  std::optional<int> exit_code_;
};

}  // namespace

std::string ask_slurm(const std::vector<std::string>& arguments) {
  constexpr double deadline_s = 20;
  ProcessTree command({.arguments = arguments, .environment = without_slurms_options(current_environment())});
  for (const Stopwatch waited; !command.exit_code(); sleep_seconds(0.005)) {
    if (waited.seconds() > deadline_s) refuse("{} has not answered for {:g} s", arguments.front(), deadline_s);
  }
  if (command.exit_code() == 0) return read_available(command.output());
  const std::string said = read_available(command.errors());
  refuse("{} says: {}", arguments.front(), said.substr(0, said.find('\n')));
}

std::vector<std::string> launcher_command() { return {std::filesystem::read_symlink("/proc/self/exe"), "launch"}; }

Invocation srun_on_each_node(const SlurmJob& job, const std::vector<std::string>& command) {
  return srun(job, {"--ntasks-per-node=1", "--overlap"}, command);
}

std::optional<int> run_as_step(const SlurmJob& job, const std::vector<std::string>& arguments,
                               const SignalQueue& signals) {
  const Variables environment = current_environment();
  std::vector<std::string> command = launcher_command();
  std::ranges::copy(arguments, std::back_inserter(command));
  // Slurm would undo a script's own choice among this node's GPUs.
  const auto gpus = environment.find("CUDA_VISIBLE_DEVICES");
  const bool is_batch_node = !job.nodelist.empty() && value_of(environment, "SLURMD_NODENAME") == job.nodelist &&
                             !environment.contains("SLURM_PTY_PORT");
  if (gpus != environment.end() && is_batch_node) {
    command.insert(command.begin(), {"env", gpus->first + "=" + gpus->second});
  }
  Invocation step = srun(job, options_for_whole_nodes(job, environment), command);
  step.environment[tasks_variable] = format_tasks_per_node(job.tasks_per_node);
  for (const auto& [name, value] : Screen::variables_for_ranks(true)) step.environment[name] = value;
  return OwnStep(step, signals).run();
}

void report_step_started() { Screen(stderr).write(started_line); }

void report_step_ended(int exit_code) { Screen(stderr).write(fmt::format("{}{}\n", ended_line, exit_code)); }

}  // namespace lockstep
