#include "doctor/host_checks.hpp"

#include <sys/statvfs.h>
#include <unistd.h>

#include <cstdlib>
#include <fstream>
#include <iterator>
#include <set>
#include <sstream>

#include "lockstep/comm/mpi_version.hpp"
#include "lockstep/core/error.hpp"
#include "lockstep/core/text.hpp"
#include "lockstep/launch/machine.hpp"
#include "lockstep/system/machine.hpp"

namespace lockstep {
namespace {

Finding check_versions() {
  return {.check = "versions",
          .detail = fmt::format("lockstep {}, built with {}, linked with Open MPI {}", LOCKSTEP_VERSION,
                                LOCKSTEP_COMPILER, linked_open_mpi_version())};
}

// "4.1.4" gives "4.1": Open MPI keeps its start-up protocol within a series.
std::string_view series_of(std::string_view version) {
  return version.substr(0, version.find('.', version.find('.') + 1));
}

std::optional<std::string> why_unfit(const std::string& mpirun) {
  const std::optional<std::string> banner = version_banner(mpirun);
  if (!banner) return "cannot be run";
  // Open MPI 4 names its run-time layer instead, when it is called by another name than mpirun.
  const bool is_open_mpi =
      banner->find("(Open MPI) ") != std::string::npos || banner->find("(OpenRTE) ") != std::string::npos;
  if (!is_open_mpi) return fmt::format("is not Open MPI's: it calls itself {}", quote(*banner));
  const std::string version = banner->substr(banner->rfind(' ') + 1);
  if (series_of(version) == series_of(linked_open_mpi_version())) return std::nullopt;
  return fmt::format("is from Open MPI {}, but lockstep is linked with {}", printable(version),
                     linked_open_mpi_version());
}

Finding check_mpirun() {
  const std::string ours = launcher_mpirun();
  if (const auto fault = why_unfit(ours)) {
    return {.check = "mpirun",
            .severity = Severity::error,
            .detail = fmt::format("{}, which lockstep-run uses, {}", quote(ours), *fault),
            .fix = has_bundled_mpi()
                       ? "The wheel has its own mpirun. Unset LOCKSTEP_MPIRUN, or install the wheel again."
                       : fmt::format(
                             "Install the mpirun of Open MPI {} (Debian: openmpi-bin), or name it in LOCKSTEP_MPIRUN.",
                             linked_open_mpi_version())};
  }
  if (has_bundled_mpi() && !version_banner("mpirun")) return {.check = "mpirun", .detail = "comes with the wheel"};
  if (const auto fault = why_unfit("mpirun")) {
    return {.check = "mpirun",
            .severity = Severity::warning,
            .detail = fmt::format("the mpirun on the PATH {}", *fault),
            .fix = fmt::format("Start jobs with lockstep-run{}.", has_bundled_mpi() ? "" : ", or with " + ours)};
  }
  return {.check = "mpirun", .detail = "matches the linked MPI"};
}

// The rest of the first line of /proc/cpuinfo that has this key.
std::string cpu_fact(std::string_view key) {
  std::ifstream file("/proc/cpuinfo");
  for (std::string line; std::getline(file, line);) {
    const size_t colon = line.find(": ");
    if (line.starts_with(key) && colon != std::string::npos) return line.substr(colon + 2);
  }
  return "";
}

Finding check_processor() {
  std::istringstream words(cpu_fact("flags") + " " + cpu_fact("Features"));
  const std::set<std::string> flags{std::istream_iterator<std::string>(words), {}};
  std::vector<std::string> useful;
  for (const char* flag : {"avx2", "avx512f", "avx512_bf16", "amx_bf16", "asimd", "sve", "bf16"}) {
    if (flags.contains(flag)) useful.emplace_back(flag);
  }
  const std::string model = cpu_fact("model name");
  const std::string name = model.empty() ? "the processor" : model;
  if (!useful.empty()) return {.check = "cpu", .detail = fmt::format("{}, with {}", name, join_words(useful))};
  return {.check = "cpu",
          .severity = Severity::warning,
          .detail = name + " has no wide vector instructions, so training on it is several times slower",
          .fix = "In a virtual machine, pass the host's CPU type through."};
}

Finding check_cores(const World& world) {
  std::set<int> used;
  for (const Member& member : world.members()) {
    if (member.host_index == world.members()[world.rank()].host_index) {
      used.insert(member.cores.begin(), member.cores.end());
    }
  }
  const auto ranks = world.host_size();
  const int usable = std::min(static_cast<int>(used.size()), ranks * usable_cores());
  const int64_t online = ::sysconf(_SC_NPROCESSORS_ONLN);
  Finding finding{
      .check = "cores",
      .detail = fmt::format("{} may use {} of {}", count_of(ranks, "rank"), usable, count_of(online, "core"))};
  if (ranks > usable) {
    finding.fix = "Ranks that share a core take turns. Start fewer of them, or give the job more cores.";
  } else if (std::getenv("OMPI_COMM_WORLD_SIZE") != nullptr && used.size() < launcher_cores().size()) {
    finding.fix = "mpirun has bound the ranks. Pass it --bind-to none, or use lockstep-run.";
  }
  if (!finding.fix.empty()) finding.severity = Severity::warning;
  return finding;
}

Finding check_gpus(const World& world, const DeviceAccess& devices) try {
  const int gpus = count_gpus();
  const char* const visible = std::getenv("CUDA_VISIBLE_DEVICES");
  const std::string mask = visible == nullptr ? "" : fmt::format(" (CUDA_VISIBLE_DEVICES is {})", quote(visible));
  const std::optional<std::string> obstacle = devices.why_no_cuda();
  if (!obstacle) {
    Finding finding{.check = "gpu", .detail = fmt::format("{} visible{}", count_of(gpus, "GPU"), mask)};
    const std::vector<std::string> libraries = devices.cuda_libraries();
    if (!libraries.empty()) finding.detail += ", with " + join_words(libraries);
    if (world.size() > 1 && gpus > world.host_size()) {
      finding.severity = Severity::warning;
      finding.fix = "Some would idle. Start one rank for each, with lockstep-run --nproc-per-node gpu.";
    }
    return finding;
  }
  Finding finding{.check = "gpu", .detail = fmt::format("runs will use the CPU, since {}", *obstacle)};
  if (gpus > 0) {
    finding.fix = "This host has GPUs. docs/gpu.md lists what the CUDA plugin needs.";
  } else if (::access("/dev/nvidiactl", F_OK) == 0 || visible != nullptr) {
    finding.detail += obstacle->find("CUDA_VISIBLE_DEVICES") == std::string::npos ? mask : "";
    finding.fix = "If GPUs were meant, check that nvidia-smi lists them, and that CUDA_VISIBLE_DEVICES hides none.";
  }
  if (!finding.fix.empty()) finding.severity = Severity::warning;
  return finding;
} catch (const Error& error) {
  return finding_from("gpu", error);
}

Finding check_shared_memory() {
  // Docker gives 64 MiB, which a model of 8 million parameters fills on two ranks.
  constexpr uint64_t comfortable = uint64_t{1} << 30;
  struct statvfs space{};
  const bool is_there = ::statvfs("/dev/shm", &space) == 0 && ::access("/dev/shm", W_OK) == 0;
  const uint64_t free = is_there ? space.f_bavail * space.f_frsize : 0;
  Finding finding{.check = "/dev/shm", .detail = is_there ? format_bytes(free) + " free" : "cannot be written to"};
  if (free < comfortable) {
    finding.severity = Severity::warning;
    finding.fix = "Ranks on one host exchange gradients there, or else more slowly. In Docker, pass --shm-size=8g.";
  }
  return finding;
}

}  // namespace

Finding finding_from(const std::string& check, const Error& error) {
  const std::string message = error.what();
  const size_t cut = message.find("\n  ");
  return {.check = check,
          .severity = Severity::error,
          .detail = message.substr(0, cut),
          .fix = cut == std::string::npos ? "See docs/gpu.md." : message.substr(cut + 3)};
}

std::vector<Finding> check_host(const World& world, const DeviceAccess& devices) {
  return {check_versions(),           check_mpirun(),       check_processor(), check_cores(world),
          check_gpus(world, devices), check_shared_memory()};
}

}  // namespace lockstep
