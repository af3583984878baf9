#include <algorithm>
#include <array>
#include <filesystem>

#include "launch/slurm/srun.hpp"
#include "lockstep/launch/launch.hpp"
#include "lockstep/launch/machine.hpp"
#include "lockstep/launch/slurm.hpp"
#include "lockstep/system/machine.hpp"

namespace lockstep {
namespace {

// Any other parent, such as a profiler or mpirun, means this very process.
bool is_started_by_a_shell() {
  constexpr std::array shells{"sh", "bash", "dash", "zsh", "ksh", "ksh93", "csh", "tcsh"};
  std::error_code unknown;
  const std::string parent =
      std::filesystem::read_symlink(fmt::format("/proc/{}/exe", ::getppid()), unknown).filename();
  return std::ranges::find(shells, parent) != shells.end();
}

bool names_an_open_file(const std::string& argument) {
  constexpr std::array paths{"/dev/stdin", "/dev/fd/", "/proc/self/"};
  return std::ranges::any_of(paths, [&](const char* path) { return argument.find(path) != std::string::npos; });
}

// A step inherits neither the open files nor a choice of cores.
bool would_run_alike_as_step(std::span<const std::string> arguments) {
  return std::ranges::none_of(arguments, names_an_open_file) && allowed_cores() == launcher_cores() &&
         can_run("srun") && can_run(launcher_mpirun());
}

}  // namespace

std::optional<int> leave_batch_script(std::span<const std::string> arguments) {
  const Variables environment = current_environment();
  const bool is_rank = environment.contains("OMPI_COMM_WORLD_SIZE") || environment.contains("PMI_SIZE");
  if (is_rank || environment.contains("SLURM_HET_SIZE") || !SlurmJob::find(environment) ||
      !is_batch_script(environment) || !is_started_by_a_shell() || !would_run_alike_as_step(arguments)) {
    return std::nullopt;
  }
  LaunchOptions options{.command = {launcher_command().front()},
                        .arguments = {"--standalone", "--nproc-per-node=1"},
                        .ranks_per_host = "1",
                        .standalone = true};
  options.command.insert(options.command.end(), arguments.begin(), arguments.end());
  options.arguments.insert(options.arguments.end(), arguments.begin(), arguments.end());
  return launch(options);
}

}  // namespace lockstep
