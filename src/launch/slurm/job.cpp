#include "launch/slurm/job.hpp"

#include <fcntl.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <fstream>
#include <set>

#include "launch/hostfile.hpp"
#include "launch/lists.hpp"
#include "lockstep/core/text.hpp"
#include "lockstep/system/descriptor.hpp"
#include "lockstep/system/processes.hpp"

namespace lockstep {
namespace {

bool is_in_step(const Variables& environment) {
  // The ids of salloc's interactive step, and of Slurm's other special ones, are too large for an int.
  const std::string step = value_of(environment, "SLURM_STEP_ID");
  return !step.empty() && step == std::to_string(number_of(environment, "SLURM_STEP_ID")) &&
         environment.contains("SLURM_STEP_TASKS_PER_NODE") && !is_batch_script(environment);
}

// Under `srun --pty bash`, only the first task has a shell that anyone types into.
bool is_typed_into_a_shell(const Variables& environment) {
  return environment.contains("SLURM_PTY_PORT") && ::getpid() != number_of(environment, "SLURM_TASK_PID") &&
         Descriptor(::open("/dev/tty", O_RDONLY | O_CLOEXEC)).is_open();
}

}  // namespace

std::optional<SlurmJob> SlurmJob::find(const Variables& environment) {
  if (!environment.contains("SLURM_JOB_ID") || !environment.contains("SLURM_TASKS_PER_NODE")) return std::nullopt;
  if (!is_in_step(environment)) {
    SlurmJob job{.nodelist = value_of(environment, "SLURM_JOB_NODELIST"),
                 .tasks_per_node = parse_tasks_per_node(environment.at("SLURM_TASKS_PER_NODE"))};
    // Unless the user has asked for tasks, that variable counts CPUs, and srun would start one task on each node.
    if (!environment.contains("SLURM_NTASKS") && !environment.contains("SLURM_NTASKS_PER_NODE")) {
      std::ranges::fill(job.tasks_per_node, 1);
    }
    return job;
  }
  SlurmJob job{.nodelist = value_of(environment, "SLURM_STEP_NODELIST"),
               .tasks_per_node = parse_tasks_per_node(environment.at("SLURM_STEP_TASKS_PER_NODE"))};
  if (job.tasks_per_node == std::vector{1} || !is_typed_into_a_shell(environment)) {
    job.task = {.step = environment.at("SLURM_JOB_ID") + "." + environment.at("SLURM_STEP_ID"),
                .node = number_of(environment, "SLURM_NODEID"),
                .local = number_of(environment, "SLURM_LOCALID")};
  }
  return job;
}

// A job that was submitted from within a step inherits that step's variables. The title of the slurmstepd that has
// started the script cannot be inherited.
bool is_batch_script(const Variables& environment) {
  const pid_t stepd = parent_of(number_of(environment, "SLURM_TASK_PID"));
  std::string title;
  std::getline(std::ifstream(fmt::format("/proc/{}/cmdline", stepd)), title);
  return title.find(".batch]") != std::string::npos;
}

std::vector<int> parse_tasks_per_node(std::string_view text) {
  const std::string where = fmt::format("each count in Slurm's tasks per node, {},", quote(text));
  std::vector<int> tasks;
  for (const std::string& entry : entries_in(std::string(text.empty() ? "," : text), ',')) {
    const size_t times = entry.ends_with(')') ? entry.find("(x") : std::string::npos;
    const int nodes =
        times == std::string::npos ? 1 : parse_count(entry.substr(times + 2, entry.size() - times - 3), where);
    tasks.insert(tasks.end(), nodes, parse_count(entry.substr(0, times), where));
  }
  return tasks;
}

std::string format_tasks_per_node(const std::vector<int>& tasks) {
  std::string text;
  for (const int count : tasks) text += fmt::format("{}{}", text.empty() ? "" : ",", count);
  return text;
}

int gpus_on_node(const Variables& environment) {
  const int given = number_of(environment, "SLURM_GPUS_ON_NODE");
  const auto visible = environment.find("CUDA_VISIBLE_DEVICES");
  if (visible == environment.end()) return given;
  return std::min(given, static_cast<int>(entries_in(visible->second, ',').size()));
}

bool has_gpus_per_task(const Variables& environment) {
  return environment.contains("SLURM_GPUS_PER_TASK") ||
         value_of(environment, "SLURM_TRES_PER_TASK").find("gpu") != std::string::npos;
}

bool binds_gpus(const Variables& environment) {
  const std::string binding = value_of(environment, "SLURMD_TRES_BIND") + value_of(environment, "SLURM_TRES_BIND");
  return binding.find("gpu") != std::string::npos && binding.find("none") == std::string::npos;
}

std::vector<int> cores_on_node(const Variables& environment) {
  std::set<int> cores;
  for (const std::string& mask : entries_in(value_of(environment, "SLURM_CPU_BIND_LIST"), ',')) {
    if (!mask.starts_with("0x")) return {};
    for (size_t digit = 0; digit + 2 < mask.size(); ++digit) {
      const char* letter = &mask[mask.size() - 1 - digit];
      unsigned bits = 0;
      std::from_chars(letter, letter + 1, bits, 16);
      for (int bit = 0; bit < 4; ++bit) {
        if ((bits >> bit & 1) != 0) cores.insert((4 * static_cast<int>(digit)) + bit);
      }
    }
  }
  return {cores.begin(), cores.end()};
}

Variables without_slurms_options(Variables environment) {
  constexpr std::array dropped{"SLURM_", "SRUN_", "SQUEUE_", "PMI_", "PMIX_"};
  constexpr std::array kept{"SLURM_JOB_ID", "SLURM_ARRAY_",          "SLURM_RESTART_COUNT", "SLURM_CONF",
                            "SLURM_JWT",    "SLURM_WORKING_CLUSTER", "PMIX_MCA_",           "PMIX_PREFIX"};
  std::erase_if(environment, [&](const auto& variable) {
    const auto is_start = [&](const char* start) { return variable.first.starts_with(start); };
    return std::ranges::any_of(dropped, is_start) && std::ranges::none_of(kept, is_start);
  });
  return environment;
}

}  // namespace lockstep
