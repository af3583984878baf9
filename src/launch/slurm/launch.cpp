#include "launch/slurm/launch.hpp"

#include <sched.h>

#include <algorithm>
#include <csignal>
#include <cstdlib>

#include "launch/hostfile.hpp"
#include "launch/lists.hpp"
#include "launch/slurm/copies.hpp"
#include "launch/slurm/remote_shell.hpp"
#include "launch/slurm/srun.hpp"
#include "launch/supervise.hpp"
#include "lockstep/core/text.hpp"
#include "lockstep/launch/slurm.hpp"
#include "lockstep/system/machine.hpp"
#include "lockstep/system/say.hpp"

namespace lockstep {
namespace {

void set_environment(const Variables& variables) {
  for (const auto& [name, value] : variables) checked(::setenv(name.c_str(), value.c_str(), 1), "set " + name);
}

// From here on, this process and its children run as on hosts without a scheduler.
void hide_slurm() {
  Variables environment = without_slurms_options(current_environment());
  environment.erase(tasks_variable);
  ::clearenv();
  set_environment(environment);
}

// A node's first copy starts all its ranks, so it takes over the cores of the other tasks there. Not so their GPUs,
// which a control group may keep from it.
void take_whole_node(const SlurmJob& job, const Variables& environment) {
  if (std::ranges::max(job.tasks_per_node) == 1) return;
  if (binds_gpus(environment)) {
    if (job.task.value().node + job.task.value().local > 0) sleep_seconds(1);  // So that the first says it first.
    refuse(
        "srun has given each task GPUs of its own, but lockstep-run starts all of a node's ranks from one task\n"
        "  Run lockstep-run without srun, or use srun --mpi=pmix lockstep.");
  }
  cpu_set_t cores;
  CPU_ZERO(&cores);
  for (const int core : cores_on_node(environment)) CPU_SET(core, &cores);
  if (CPU_COUNT(&cores) > 0) checked(::sched_setaffinity(0, sizeof cores, &cores), "use the cores of the step");
}

// mpirun starts ranks by itself only on a host that has its own host's name.
std::string name_for_mpirun(const Copy& node) { return node.node == 0 ? node.host_name : node.node_name; }

// A job that has one task for each node, as torchrun wants it, gets a rank for each GPU.
int ranks_on(const Copy& node, const std::vector<int>& tasks) {
  return tasks.at(node.node) > 1 ? tasks.at(node.node) : std::max(node.gpus, 1);
}

std::vector<Host> hosts_of(const std::vector<Copy>& nodes, const std::vector<int>& tasks,
                           const LaunchOptions& options) {
  std::vector<Host> hosts = named_hosts(options);
  for (Host& host : hosts) {
    const auto node = std::ranges::find_if(nodes, [&](const Copy& copy) {
      return host.name == copy.node_name || may_be_same(host.name, copy.host_name) ||
             (host.name == "localhost" && copy.node == 0);
    });
    if (node == nodes.end()) {
      refuse("{} is no node of this Slurm job\n  Drop --host and --hostfile: Slurm names the hosts.", quote(host.name));
    }
    host.name = name_for_mpirun(*node);
    if (!host.has_slots) host.ranks = ranks_on(*node, tasks);
  }
  if (!hosts.empty()) return hosts;
  for (const Copy& node : nodes) hosts.push_back({.name = name_for_mpirun(node), .ranks = ranks_on(node, tasks)});
  return hosts;
}

LaunchOptions on_nodes(LaunchOptions options, const std::vector<Copy>& nodes, const std::vector<int>& tasks) {
  if (const auto& count = options.host_count; count && HostCount::parse(*count).min > nodes.size()) {
    refuse(
        "--nnodes is {}, but Slurm has given this {}\n  Ask sbatch or salloc for more with --nodes. Start "
        "lockstep-run without srun, or on every node.",
        *count, count_of(std::ssize(nodes), "node"));
  }
  const std::vector<Host> hosts = hosts_of(nodes, tasks, options);
  options.hosts.clear();
  for (const Host& host : hosts) options.hosts.push_back(fmt::format("{}:{}", host.name, host.ranks));
  options.hostfile.clear();
  options.standalone = false;
  if (nodes.size() == 1) options.interface.clear();  // A script serves for any number of nodes.
  return options;
}

void requeue_training(const LaunchOptions& options, const SignalQueue& signals, const Outcome& outcome) {
  if (options.command.at(1) != "train") return;
  requeue_if_due(
      {.warned = signals.has_seen(SIGUSR1), .first_step = outcome.first_step, .saved_step = outcome.saved_step});
}

// Runs the job from this process. `tasks` are those that the user has asked for.
int lead(const SlurmJob& job, const std::vector<int>& tasks, const LaunchOptions& options, const SignalQueue& signals) {
  Followers followers;
  Outcome outcome;
  try {
    followers.gather(job, options, signals);
    const std::vector<Copy> nodes = followers.nodes();
    const LaunchOptions placed = on_nodes(options, nodes, tasks);
    std::map<std::string, std::string> servers;
    for (const Copy& node : std::span(nodes).subspan(1)) servers[name_for_mpirun(node)] = node.address;
    hide_slurm();
    if (!servers.empty()) set_environment(remote_shell_settings(servers));
    outcome = supervise(placed, signals);
  } catch (const Error& error) {
    say_error(error.what());
    outcome.exit_code = static_cast<int>(error.code());
  }
  // Also after an error, which the signal itself can cause while processes are still starting.
  if (outcome.exit_code != 0 && signals.has_asked_to_stop()) requeue_training(options, signals, outcome);
  followers.dismiss(outcome.exit_code);
  return outcome.exit_code;
}

int run_as_copy(const SlurmJob& job, const LaunchOptions& options, const SignalQueue& signals) {
  const Variables environment = current_environment();
  const bool leads = job.task.value().node == 0 && job.task.value().local == 0;
  const auto asked = environment.find(tasks_variable);
  if (asked == environment.end()) {
    take_whole_node(job, environment);
    return leads ? lead(job, job.tasks_per_node, options, signals) : follow_leader(job, options, signals);
  }
  // In the launcher's own step. srun would print an error for each task that ends with a code.
  if (leads) {
    report_step_started();
    report_step_ended(lead(job, parse_tasks_per_node(asked->second), options, signals));
  } else {
    follow_leader(job, options, signals);
  }
  return 0;
}

bool is_rendezvous_flag(const std::string& word) {
  return word.starts_with("--rdzv") || word.starts_with("--master") || word.starts_with("--node");
}

// A loop in a script may start torchrun by an srun for each node. Such steps count as one, on the job's first nodes.
void join_other_steps(SlurmJob& job, const LaunchOptions& options, const Variables& environment) {
  if (std::ranges::none_of(options.arguments, is_rendezvous_flag) || !options.host_count ||
      job.tasks_per_node != std::vector{1})
    return;
  const size_t most = HostCount::parse(*options.host_count).max;
  if (most == 1 || value_of(environment, "SLURM_JOB_NODELIST") == job.nodelist) return;
  std::vector<std::string> nodes =
      words_in(ask_slurm({"scontrol", "show", "hostnames", value_of(environment, "SLURM_JOB_NODELIST")}));
  nodes.resize(std::min(nodes.size(), most));
  const auto own = std::ranges::find(nodes, job.nodelist);
  if (own == nodes.end()) return;
  job = {
      .tasks_per_node = std::vector(nodes.size(), 1),
      .task = SlurmTask{.step = value_of(environment, "SLURM_JOB_ID"), .node = static_cast<int>(own - nodes.begin())}};
  for (const std::string& node : nodes) job.nodelist += (job.nodelist.empty() ? "" : ",") + node;
}

// Runs the job on this host, with what this process has, whatever else the allocation holds.
int run_in_place(int tasks, const LaunchOptions& options, const SignalQueue& signals) {
  return lead({.tasks_per_node = {1}, .task = SlurmTask()}, {tasks}, options, signals);
}

}  // namespace

std::optional<int> launch_under_slurm(const LaunchOptions& options, const SignalQueue& signals) {
  const Variables environment = current_environment();
  std::optional<SlurmJob> job = SlurmJob::find(environment);
  if (!job) return std::nullopt;
  if (options.standalone && (!options.hosts.empty() || !options.hostfile.empty())) {
    refuse("--standalone runs on one node\n  Drop it, or drop --host and --hostfile.");
  }
  const bool is_in_own_step = job->task && environment.contains(tasks_variable);
  const bool names_this_host = options.hosts.size() == 1 && parse_hosts(options.hosts).front().name == "localhost";
  if (names_this_host || (options.standalone && job->task && !is_in_own_step)) return run_in_place(1, options, signals);
  if (environment.contains("SLURM_HET_SIZE")) refuse("lockstep-run cannot span the parts of a heterogeneous Slurm job");

  if (options.standalone && !job->task) {
    job->tasks_per_node.resize(1);
    job->nodelist = value_of(environment, "SLURMD_NODENAME");
  }
  if (job->task && !is_in_own_step) join_other_steps(*job, options, environment);
  // As in a container that has none of Slurm's commands.
  if (!can_run("srun") && job->tasks_per_node.size() > 1) {
    refuse(
        "lockstep-run needs srun to reach the job's other nodes, but it is not on the PATH\n"
        "  Use srun --mpi=pmix lockstep instead, or add --standalone to use one node.");
  }
  if (job->task) return run_as_copy(*job, options, signals);
  if (!can_run("srun")) return run_in_place(job->tasks_per_node.front(), options, signals);
  if (const std::optional<int> exit_code = run_as_step(*job, options.arguments, signals)) return exit_code;
  requeue_training(options, signals, {});
  return static_cast<int>(ExitCode::preempted);
}

std::optional<int> run_slurm_helper(std::span<const std::string> arguments) {
  if (arguments.empty()) return std::nullopt;
  if (arguments.front() == remote_shell_flag) return run_remote_shell(arguments.subspan(1));
  if (arguments.front() == list_copies_flag) return list_copies(arguments.subspan(1));
  return std::nullopt;
}

}  // namespace lockstep
