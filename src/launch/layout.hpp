#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "launch/mpi_settings.hpp"
#include "lockstep/launch/launch.hpp"

namespace lockstep {

struct Host {
  std::string name;
  int ranks = 0;
  bool has_slots = true;  ///< False for a bare name in a hostfile, which has 1 or Open MPI's default.
  std::optional<int> max_slots;
  std::string user;  ///< For ssh, like `port`.
  std::optional<int> port;
  bool is_here = false;  ///< It is the launcher's own.

  /// Adds another mention of the same host. A refusal names `where`.
  void merge(const Host& other, std::string_view where);
};

/// Where a job's ranks run. They are numbered host by host.
struct JobLayout {
  std::vector<Host> hosts;
  bool is_local = true;     ///< All on the launcher's own host.
  bool is_elastic = false;  ///< The job could start again on other hosts.
  std::string interface;    ///< Of this host, by which the others reach the launcher. Empty for any.

  int ranks() const;
  const Host& host_of(int rank) const;
};

/// The hosts that a job may run on, from the most wanted to the least. The first has the run folder.
struct HostList {
  std::vector<Host> hosts;
  size_t min = 1;  ///< How many of them it needs,
  size_t max = 1;  ///< and the most that it takes.
  /// It is Open MPI's default, which a system such as Kubernetes writes while the hosts are still coming up.
  bool is_default = false;
  bool is_range = false;  ///< --nnodes is MIN:MAX, and leaves a choice.

  /// With no host missing.
  JobLayout full() const;
  /// Also asks the resolver which host is the launcher's own, as mpirun does, if no name shows it.
  void resolve_own_host();
};

/// What --nnodes asks for: "N", or "MIN:MAX".
struct HostCount {
  size_t min = 1;
  size_t max = 1;
  bool is_range = false;

  static HostCount parse(const std::string& text);
};

/// Those of --host or --hostfile, as they are written.
std::vector<Host> named_hosts(const LaunchOptions& options);

HostList list_hosts(const LaunchOptions& options, const MpiSettings& settings);

JobLayout layout_of(std::vector<Host> hosts);

}  // namespace lockstep
