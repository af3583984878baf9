#include "launch/mpirun.hpp"

#include <sys/resource.h>

#include <algorithm>
#include <array>
#include <sstream>

#include "launch/bundled_mpi.hpp"
#include "launch/hostfile.hpp"
#include "lockstep/core/files.hpp"
#include "lockstep/core/text.hpp"
#include "lockstep/launch/machine.hpp"
#include "lockstep/observe/handover.hpp"
#include "lockstep/watchdog/monitor.hpp"

namespace lockstep {
namespace {

// The first on the PATH may belong to another MPI, so the one beside the linked library comes before it.
std::string find_mpirun(const Variables& environment) {
  if (const auto chosen = environment.find("LOCKSTEP_MPIRUN"); chosen != environment.end()) return chosen->second;
  if (const auto bundled = BundledMpi::find()) return bundled->mpirun();
  for (const char* name : {"mpirun.openmpi", "mpirun"}) {
    const std::filesystem::path path = std::filesystem::path(LOCKSTEP_MPI_BIN) / name;
    if (path.is_absolute() && ::access(path.c_str(), X_OK) == 0) return path;
  }
  return "mpirun";
}

// Open MPI's etc/, which a distribution moves out of its prefix.
std::filesystem::path settings_folder(const Variables& environment) {
  const std::filesystem::path mpirun = find_mpirun(environment);
  if (const auto bundled = BundledMpi::find(); bundled && mpirun == bundled->mpirun()) {
    return bundled->location().at("OPAL_SYSCONFDIR");
  }
  if (environment.contains("OPAL_SYSCONFDIR")) return environment.at("OPAL_SYSCONFDIR");
  std::error_code unknown;
  std::filesystem::path in_prefix = std::filesystem::canonical(mpirun, unknown).parent_path().parent_path() / "etc";
  if (!unknown && is_there(in_prefix / "openmpi-mca-params.conf")) return in_prefix;
  return environment.contains("MPI_SYSCONFIG") ? environment.at("MPI_SYSCONFIG") : "/etc/openmpi";
}

std::vector<std::string> placement_arguments(const JobLayout& layout, const std::filesystem::path& scratch) {
  if (layout.is_local) return {"--host", fmt::format("localhost:{}", layout.ranks()), "--map-by", "slot"};
  // Only a file can give these.
  if (std::ranges::any_of(layout.hosts, [](const Host& host) { return host.port || !host.user.empty(); })) {
    write_file_atomically(scratch / "hosts", format_hostfile(layout.hosts));
    return {"--hostfile", scratch / "hosts", "--map-by", "slot"};
  }
  std::string hosts;
  for (const Host& host : layout.hosts)
    hosts += fmt::format("{}{}:{}", hosts.empty() ? "" : ",", host.name, host.ranks);
  return {"--host", hosts, "--map-by", "slot"};
}

// Where Open MPI 5 names a setting otherwise than 4, both are given.
Variables local_settings(const std::filesystem::path& scratch) {
  return {
      // Shared memory and loopback only. Not looking for networks and accelerators also halves the time to start.
      {"OMPI_MCA_pml", "ob1"},
      {"OMPI_MCA_btl", "self,vader"},
      {"OMPI_MCA_osc", "sm"},
      // PMIx keeps to loopback by itself. Told so too, Open MPI 5 complains of the two names for one setting.
      {"OMPI_MCA_oob_tcp_if_include", "lo"},
      {"HWLOC_COMPONENTS", "-opencl,-gl"},
      // Two mpiruns race for the default folder, and one that is killed would leave its files in /dev/shm.
      {"OMPI_MCA_orte_tmpdir_base", scratch},
      {"PRTE_MCA_prte_tmpdir_base", scratch},
      {"OMPI_MCA_btl_vader_backing_directory", scratch},
  };
}

Variables interface_settings(const std::string& interface) {
  return {{"OMPI_MCA_btl_tcp_if_include", interface},
          {"OMPI_MCA_oob_tcp_if_include", interface},
          {"PRTE_MCA_prte_if_include", interface},
          {"NCCL_SOCKET_IFNAME", "=" + interface}};
}

void hide_exclusions(const MpiSettings& settings, bool is_local, bool has_interface, Variables& environment) {
  // Open MPI refuses interfaces to exclude beside the one to include, which leaves nothing to exclude anyway.
  std::vector<std::string> names;
  if (is_local || has_interface) names = {"oob_tcp_if_exclude", "oob_tcp_exclude", "prte_if_exclude"};
  if (has_interface) names.emplace_back("btl_tcp_if_exclude");
  if (!settings.hide(names, environment)) {
    // The daemons then keep to the user's list. The ranks' traffic still takes the interface.
    for (const char* name : {"OMPI_MCA_oob_tcp_if_include", "PRTE_MCA_prte_if_include"}) environment.erase(name);
  }
}

// A rank on another host gets only the variables that mpirun is told to pass on.
bool is_passed_on(std::string_view name) {
  constexpr std::array starts{"LD_LIBRARY_PATH", "LOCKSTEP_", "NCCL_",   "OMP_",
                              "GOMP_",           "HF_HOME",   "HF_HUB_", "HF_ENDPOINT"};
  return std::ranges::any_of(starts, [&](const char* start) { return name.starts_with(start); });
}

bool tells_of_a_rank_ending(std::string_view paragraph) {
  constexpr std::array phrases{"terminated normally, but", "detected that one or more processes exited",
                               "noticed that process rank", "Forwarding signal"};
  return std::ranges::any_of(phrases, [&](const char* phrase) { return paragraph.find(phrase) != std::string::npos; });
}

}  // namespace

std::string launcher_mpirun() { return find_mpirun(current_environment()); }

// Open MPI keeps its shared memory in files, and without them hangs or crashes while it starts.
void require_room_for_mpi() {
  constexpr rlim_t mpi_file_bytes = 4 << 20;
  rlimit limit{};
  checked(::getrlimit(RLIMIT_FSIZE, &limit), "read the limit on a file's size");
  if (limit.rlim_cur > mpi_file_bytes) return;
  refuse("the limit on a file's size is {}, but Open MPI needs more than {} to start\n  Raise it with ulimit -f.",
         format_bytes(limit.rlim_cur), format_bytes(mpi_file_bytes));
}

MpiSettings user_settings() {
  const Variables environment = current_environment();
  return {environment, settings_folder(environment)};
}

Invocation mpirun_command(const LaunchOptions& options, const MpirunSetting& setting) {
  if (std::ranges::count(options.command, ":") > 0) refuse("mpirun cannot pass on an argument that is a lone colon");
  Invocation command{.environment = setting.environment};
  auto& [arguments, environment] = command;

  if (setting.layout.is_local) environment.merge(local_settings(setting.scratch));
  // Without it, Open MPI 5 aborts a rank whose peer hangs up, before that rank can save. Version 4 has no such setting.
  if (!setting.layout.is_local) environment.emplace("OMPI_MCA_mpi_ft_enable", "1");
  const std::string mpirun = find_mpirun(environment);
  if (const auto bundled = BundledMpi::find(); bundled && mpirun == bundled->mpirun()) {
    for (const auto& [name, value] : bundled->location()) environment[name] = value;
    environment.merge(bundled->settings_for(setting.layout));
  }
  if (!options.interface.empty()) {
    for (const auto& [name, value] : interface_settings(options.interface)) environment[name] = value;
  }
  const MpiSettings settings(setting.environment, settings_folder(setting.environment));
  hide_exclusions(settings, setting.layout.is_local, !options.interface.empty(), environment);
  // The layout has taken in the default hosts, and may have left some out.
  environment["OMPI_MCA_orte_default_hostfile"] = environment["PRTE_MCA_prte_default_hostfile"] = "none";
  // By default, OpenMP's idle threads spin for milliseconds, on cores that other ranks may need.
  if (!environment.contains("OMP_WAIT_POLICY")) environment.emplace("GOMP_SPINCOUNT", "10000");
  environment[monitor_variable] = setting.monitor_address;
  if (!options.handover.empty()) environment[Handover::variable] = options.handover;

  // Ranks are not bound: each takes its part of the cores as threads, and the kernel places them around other jobs.
  arguments = {mpirun,
               "--allow-run-as-root",
               "--oversubscribe",
               "--bind-to",
               "none",
               "--tag-output",
               "-np",
               std::to_string(setting.layout.ranks())};
  std::ranges::copy(placement_arguments(setting.layout, setting.scratch), std::back_inserter(arguments));
  for (const auto& [name, value] : environment) {
    if (is_passed_on(name)) arguments.insert(arguments.end(), {"-x", name});
  }
  std::ranges::copy(options.command, std::back_inserter(arguments));
  return command;
}

std::string mpirun_complaints(std::string_view printed) {
  std::string complaints;
  std::string paragraph;
  std::istringstream lines(std::string(printed) + "\n-----");
  for (std::string line; std::getline(lines, line);) {
    if (line.starts_with("-----")) {
      if (!tells_of_a_rank_ending(paragraph)) complaints += paragraph;
      paragraph.clear();
    } else if (!line.empty()) {
      paragraph += "\n    " + line;
    }
  }
  return complaints;
}

}  // namespace lockstep
