#include "launch/layout.hpp"

#include <ifaddrs.h>
#include <netdb.h>
#include <netinet/in.h>

#include <algorithm>
#include <memory>

#include "launch/hostfile.hpp"
#include "launch/lists.hpp"
#include "lockstep/comm/mpi_version.hpp"
#include "lockstep/core/error.hpp"
#include "lockstep/core/text.hpp"
#include "lockstep/launch/machine.hpp"
#include "lockstep/system/descriptor.hpp"
#include "lockstep/system/machine.hpp"

namespace lockstep {
namespace {

/// `flags` are getaddrinfo's.
bool has_own_address(const std::string& name, int flags) {
  const addrinfo hints{.ai_flags = flags, .ai_family = AF_INET};
  addrinfo* found = nullptr;
  ifaddrs* interfaces = nullptr;
  if (::getaddrinfo(name.c_str(), nullptr, &hints, &found) != 0) return false;
  const std::unique_ptr<addrinfo, decltype(&::freeaddrinfo)> found_owner(found, ::freeaddrinfo);
  checked(::getifaddrs(&interfaces), "list the network interfaces");
  const std::unique_ptr<ifaddrs, decltype(&::freeifaddrs)> interfaces_owner(interfaces, ::freeifaddrs);
  const auto number = [](const sockaddr* address) {
    return reinterpret_cast<const sockaddr_in*>(address)->sin_addr.s_addr;
  };
  for (const ifaddrs* own = interfaces; own != nullptr; own = own->ifa_next) {
    const bool is_ipv4 = own->ifa_addr != nullptr && own->ifa_addr->sa_family == AF_INET;
    if (is_ipv4 && number(own->ifa_addr) == number(found->ai_addr)) return true;
  }
  return false;
}

bool names_this_host(const std::string& name) {
  return name == "localhost" || name == "127.0.0.1" || may_be_same(name, host_name()) ||
         has_own_address(name, AI_NUMERICHOST);
}

// One host under two names must not count as two.
std::vector<Host> without_aliases(const std::vector<Host>& listed, bool keeps_domains) {
  std::vector<Host> hosts;
  for (Host host : listed) {
    host.is_here = names_this_host(host.name);
    const auto known = std::ranges::find_if(hosts, [&](const Host& other) {
      const bool is_namesake = without_domain(other.name) == without_domain(host.name);
      if (!is_namesake) return other.is_here && host.is_here;
      if (may_be_same(other.name, host.name)) return true;
      if (keeps_domains) return false;
      refuse("mpirun would take {} and {} for one host\n  Set OMPI_MCA_orte_keep_fqdn_hostnames=true.", other.name,
             host.name);
    });
    known == hosts.end() ? hosts.push_back(host) : known->merge(host, "the list of hosts");
  }
  // Namesakes in several domains. The name alone does not tell which is this host.
  if (std::ranges::count_if(hosts, &Host::is_here) > 1) {
    for (Host& host : hosts) host.is_here = host.name == host_name();
  }
  return hosts;
}

// Open MPI 4 gives rank 0 to its own host, wherever that is listed.
void order_as_mpirun(std::vector<Host>& hosts) {
  if (open_mpi_major_version() < 5) std::ranges::stable_partition(hosts, &Host::is_here);
}

void apply_default_slots(std::vector<Host>& hosts, const MpiSettings& settings) {
  const auto slots = settings.find({"orte_set_default_slots", "prte_set_default_slots"});
  for (Host& host : hosts) {
    if (!slots || host.has_slots) continue;
    host.ranks = parse_count(slots->value, slots->origin, " (or give each host's slots, or --nproc-per-node)");
  }
}

std::vector<Host> default_hosts(const MpiSettings& settings) {
  if (const auto list = settings.find({"orte_default_dash_host", "prte_default_dash_host"})) {
    return parse_hosts(entries_in(list->value, ','));
  }
  const std::optional<std::filesystem::path> file = settings.default_hostfile();
  try {
    return file ? read_default_hostfile(*file) : std::vector<Host>();
  } catch (const Error& error) {
    refuse("{}\n  That is Open MPI's default hostfile. To run on this host alone, pass --standalone.", error.what());
  }
}

int parse_ranks_per_host(const std::string& text) {
  if (text == "cpu") return usable_cores();
  if (text != "gpu" && text != "auto") return parse_count(text, "--nproc-per-node", ", or auto, cpu or gpu");
  if (const int gpus = count_gpus(); gpus > 0) return gpus;
  if (text == "auto") return usable_cores();
  refuse(
      "--nproc-per-node is gpu, but no GPU is visible here\n"
      "  Check nvidia-smi and CUDA_VISIBLE_DEVICES, or pass auto, cpu or a number.");
}

void set_ranks_per_host(HostList& list, const std::string& text) {
  const bool is_counted = text == "auto" || text == "cpu" || text == "gpu";
  // Kubernetes gives the launcher a pod of its own, without the workers' GPUs or cores.
  if (is_counted && list.is_default && std::ranges::none_of(list.hosts, &Host::is_here)) {
    refuse(
        "--nproc-per-node {} counts on this host, which is not in Open MPI's default hostfile\n"
        "  Drop it to use the hosts' slots, pass a number, or pass --standalone to run here.",
        text);
  }
  const int ranks = parse_ranks_per_host(text);
  for (Host& host : list.hosts) host.ranks = ranks;
}

void apply_host_count(HostList& list, const std::string& text) {
  const HostCount count = HostCount::parse(text);
  const size_t listed = list.hosts.size();
  if (listed == 0 && count.max > 1) {
    refuse(
        "--nnodes is {}, but no hosts are named\n  Add --host a,b or --hostfile FILE, or run within a Slurm job. "
        "Outside one, start lockstep-run once, and not on every host.",
        text);
  }
  if (listed == 0) return;
  if (count.min > listed) refuse("--nnodes is {}, but the list has only {}", text, count_of(listed, "host"));
  list.is_range = count.is_range && (count.min < count.max || count.max < listed);
  list.min = count.min;
  list.max = std::min(count.max, listed);
  if (!list.is_range) list.hosts.resize(list.max);
}

}  // namespace

void Host::merge(const Host& other, std::string_view where) {
  if ((!user.empty() && !other.user.empty() && user != other.user) || (port && other.port && port != other.port)) {
    refuse("{}: {} is named again, with another user or port", where, other.name);
  }
  ranks += other.ranks;
  has_slots = true;
  if (other.max_slots) max_slots = max_slots.value_or(0) + *other.max_slots;
  if (user.empty()) user = other.user;
  if (!port) port = other.port;
}

int JobLayout::ranks() const {
  int total = 0;
  for (const Host& host : hosts) total += host.ranks;
  return total;
}

const Host& JobLayout::host_of(int rank) const {
  for (const Host& host : hosts) {
    rank -= host.ranks;
    if (rank < 0) return host;
  }
  fail(ExitCode::bug, "a rank lies beyond the job's hosts");
}

JobLayout layout_of(std::vector<Host> hosts) {
  const bool is_local = std::ranges::all_of(hosts, &Host::is_here);
  return {.hosts = std::move(hosts), .is_local = is_local};
}

JobLayout HostList::full() const { return layout_of({hosts.begin(), hosts.begin() + static_cast<ptrdiff_t>(max)}); }

void HostList::resolve_own_host() {
  if (std::ranges::any_of(hosts, &Host::is_here)) return;
  const auto own = std::ranges::find_if(hosts, [](const Host& host) { return has_own_address(host.name, 0); });
  if (own != hosts.end()) own->is_here = true;
  order_as_mpirun(hosts);
}

HostCount HostCount::parse(const std::string& text) {
  const size_t colon = text.find(':');
  const size_t min = parse_count(text.substr(0, colon), "--nnodes", ", or MIN:MAX");
  if (colon == std::string::npos) return {.min = min, .max = min};
  const size_t max = parse_count(text.substr(colon + 1), "--nnodes: MAX");
  if (max < min) refuse("--nnodes is {}, but MIN must not be above MAX", text);
  return {.min = min, .max = max, .is_range = true};
}

std::vector<Host> named_hosts(const LaunchOptions& options) {
  if (!options.hosts.empty() && !options.hostfile.empty()) refuse("pass either --host or --hostfile, not both");
  return options.hostfile.empty() ? parse_hosts(options.hosts) : read_hostfile(options.hostfile);
}

HostList list_hosts(const LaunchOptions& options, const MpiSettings& settings) {
  HostList list{.hosts = named_hosts(options)};
  const std::string count = options.host_count.value_or("1");
  if (options.standalone && (!list.hosts.empty() || (count != "1" && count != "1:1"))) {
    refuse("--standalone runs on this host alone\n  Drop it, or drop --nnodes, --host and --hostfile.");
  }
  if (list.hosts.empty() && !options.standalone) {
    list.hosts = default_hosts(settings);
    list.is_default = !list.hosts.empty();
  }
  list.hosts = without_aliases(list.hosts, settings.keeps_domains());
  list.min = list.max = std::max<size_t>(list.hosts.size(), 1);
  if (options.host_count) apply_host_count(list, count);
  if (list.hosts.empty()) list.hosts.push_back({.name = "localhost", .ranks = 1, .is_here = true});
  order_as_mpirun(list.hosts);

  if (options.ranks_per_host) {
    set_ranks_per_host(list, *options.ranks_per_host);
  } else {
    apply_default_slots(list.hosts, settings);
  }
  for (const Host& host : list.hosts) {
    if (host.ranks <= host.max_slots.value_or(host.ranks)) continue;
    refuse("{} would get {}, but its max_slots is {}", host.name, count_of(host.ranks, "rank"), *host.max_slots);
  }
  if (layout_of(list.hosts).is_local && !options.interface.empty()) {
    refuse("--interface chooses the network between hosts, but this job runs on one\n  Drop it, or add --host.");
  }
  return list;
}

}  // namespace lockstep
