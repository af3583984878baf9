#include "comm/launcher_environment.hpp"

#include <array>
#include <charconv>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <iterator>
#include <map>
#include <optional>
#include <sstream>

#include "lockstep/system/clock.hpp"
#include "lockstep/system/descriptor.hpp"
#include "lockstep/system/machine.hpp"

namespace lockstep {
namespace {

struct LauncherVariables {
  const char* size;
  const char* rank;
};

// The innermost launcher comes first: mpirun may run within a step of Slurm's. SLURM_NTASKS is not here, because a
// batch script has it set even for a command that it runs once.
constexpr std::array<LauncherVariables, 5> launchers{{
    {.size = "OMPI_COMM_WORLD_SIZE", .rank = "OMPI_COMM_WORLD_RANK"},
    {.size = "MV2_COMM_WORLD_SIZE", .rank = "MV2_COMM_WORLD_RANK"},
    {.size = "PMI_SIZE", .rank = "PMI_RANK"},
    {.size = "WORLD_SIZE", .rank = "RANK"},
    {.size = "SLURM_STEP_NUM_TASKS", .rank = "SLURM_PROCID"},
}};

std::optional<int> number_in(const char* variable) {
  const char* value = std::getenv(variable);
  const std::string_view text = value != nullptr ? value : "";
  int number = 0;
  const bool parsed = std::from_chars(text.data(), text.data() + text.size(), number).ec == std::errc();
  return parsed && number >= 0 ? std::optional(number) : std::nullopt;
}

// Cloned machines and containers can share a name, so the running kernel and the network namespace count too.
std::string host_identity() {
  std::string boot;
  std::ifstream("/proc/sys/kernel/random/boot_id") >> boot;
  std::error_code ignored;
  return host_name() + boot + std::filesystem::read_symlink("/proc/self/ns/net", ignored).string();
}

}  // namespace

LauncherEnvironment read_launcher_environment() {
  // Open MPI would abort on the PMI-2 of srun --mpi=pmi2.
  bool offers_mpi = number_in("PMIX_RANK") || (number_in("PMI_FD") && !number_in("SLURM_STEP_ID"));
  for (const LauncherVariables& launcher : launchers) {
    const std::optional<int> size = number_in(launcher.size);
    if (size > 1) {
      return {.rank = number_in(launcher.rank).value_or(0),
              .size = *size,
              .size_variable = launcher.size,
              .offers_mpi = offers_mpi};
    }
    // MPI will see this launcher's one rank, however many copies of the launcher an outer one has started.
    if (size) offers_mpi = false;
  }
  return {};
}

void refuse_foreign_launcher(const LauncherEnvironment& launched) {
  // Most launchers end all processes when one fails, so with this head start only rank 0 gets to say it.
  if (launched.rank > 0) sleep_seconds(1);
  if (number_in("SLURM_STEP_ID") && (launched.size_variable == "SLURM_STEP_NUM_TASKS" || number_in("PMI_FD"))) {
    refuse(
        "srun has started {} tasks, but without PMIx, by which Open MPI's ranks find each other.\n"
        "  Use srun --mpi=pmix, or run lockstep-run in place of lockstep, with or without srun.",
        launched.size);
  }
  refuse(
      "{0} says that there are {1} ranks, but MPI sees only this one, so each would train a copy of its own.\n"
      "  Start the job with scripts/lockstep-run, Open MPI's mpirun or srun --mpi=pmix. To train alone, unset {0}.",
      launched.size_variable, launched.size);
}

std::string introduce_self() {
  std::string text = fmt::format("{}\n{}\n{}", host_identity(), host_name(), ::getpid());
  for (const int core : allowed_cores()) text += fmt::format(" {}", core);
  return text;
}

std::vector<Member> members_from(const std::vector<std::string>& introductions) {
  std::vector<Member> members;
  std::map<std::string, int> host_indices;
  for (const std::string& introduction : introductions) {
    std::istringstream text(introduction);
    std::string identity;
    Member& member = members.emplace_back();
    std::getline(std::getline(text, identity), member.host) >> member.pid;
    member.cores.assign(std::istream_iterator<int>(text), {});
    member.host_index = host_indices.emplace(identity, host_indices.size()).first->second;
  }
  return members;
}

}  // namespace lockstep
