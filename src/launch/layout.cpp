#include "launch/layout.hpp"

#include <algorithm>
#include <charconv>
#include <cstdlib>
#include <cstring>
#include <sstream>

#include "lockstep/core/files.hpp"
#include "lockstep/core/text.hpp"
#include "lockstep/launch/machine.hpp"
#include "lockstep/system/machine.hpp"

namespace lockstep {
namespace {

constexpr int largest_count = 4096;

int parse_count(std::string_view text, std::string_view where, std::string_view alternatives = {}) {
  int count = 0;
  const auto [end, status] = std::from_chars(text.data(), text.data() + text.size(), count);
  if (status != std::errc() || end != text.data() + text.size() || count < 1 || count > largest_count) {
    refuse("{} must be a number from 1 to {}{}, not {}", where, largest_count, alternatives, quote(text));
  }
  return count;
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

int parse_host_count(const std::string& text) {
  // torchrun takes a range, of which only the kind that holds one number has a meaning here.
  const size_t colon = text.find(':');
  if (colon != std::string::npos && text.substr(0, colon) != text.substr(colon + 1)) {
    refuse(
        "--nnodes {} is a range, but a job keeps its size while it runs\n"
        "  Pass one number. A run can be resumed on any number of hosts.",
        quote(text));
  }
  return parse_count(text.substr(0, colon), "--nnodes");
}

// As with mpirun, a host that is named again gets more slots.
void add_host(std::vector<Host>& hosts, const std::string& name, int slots, std::string_view where) {
  const auto fits = [](unsigned char letter) {
    return std::isalnum(letter) != 0 || std::strchr(".-_@", letter) != nullptr;
  };
  if (name.empty() || name.front() == '-' || !std::ranges::all_of(name, fits)) {
    refuse("{}: {} is no host name", where, quote(name));
  }
  const auto known = std::ranges::find(hosts, name, &Host::name);
  (known != hosts.end() ? *known : hosts.emplace_back(Host{.name = name})).ranks += slots;
}

std::vector<Host> parse_hosts(const std::vector<std::string>& entries) {
  std::vector<Host> hosts;
  for (const std::string& entry : entries) {
    const size_t colon = entry.find(':');
    const int slots = colon == std::string::npos ? 1 : parse_count(entry.substr(colon + 1), "--host: a count of slots");
    add_host(hosts, entry.substr(0, colon), slots, "--host");
  }
  return hosts;
}

std::vector<Host> read_hostfile(const std::filesystem::path& path) {
  std::vector<Host> hosts;
  std::istringstream lines(read_file(path, 1 << 20, ExitCode::bad_input));
  int number = 0;
  for (std::string line; std::getline(lines, line);) {
    const std::string where = fmt::format("{}, line {}", path.string(), ++number);
    std::istringstream words(line.substr(0, line.find('#')));
    std::string name;
    if (!(words >> name)) continue;
    int slots = 1;
    for (std::string word; words >> word;) {
      if (!word.starts_with("slots=")) refuse("{}: cannot use {}\n  A line reads: node-a slots=4", where, quote(word));
      slots = parse_count(word.substr(word.find('=') + 1), where + ": slots");
    }
    add_host(hosts, name, slots, where);
  }
  if (hosts.empty()) refuse("{} names no host\n  A line reads: node-a slots=4", path.string());
  return hosts;
}

std::vector<Host> allocated_hosts(int count) {
  const char* slurm_nodes = std::getenv("SLURM_JOB_NUM_NODES");
  if (slurm_nodes == nullptr) {
    refuse(
        "--nnodes is {}, but no hosts are named\n  Add --host a,b or --hostfile FILE, or run within a Slurm job. "
        "Unlike torchrun, start lockstep-run once, and not on every host.",
        count);
  }
  if (parse_count(slurm_nodes, "SLURM_JOB_NUM_NODES") < count) {
    refuse("--nnodes is {}, but the Slurm job has {}", count, slurm_nodes);
  }
  return std::vector(count, Host{.ranks = 1});
}

std::vector<Host> choose_hosts(const LaunchOptions& options) {
  if (!options.hosts.empty() && !options.hostfile.empty()) refuse("pass either --host or --hostfile, not both");
  std::vector<Host> hosts = options.hostfile.empty() ? parse_hosts(options.hosts) : read_hostfile(options.hostfile);
  const size_t count = options.host_count ? parse_host_count(*options.host_count) : std::max<size_t>(hosts.size(), 1);
  if (options.standalone && (count > 1 || !hosts.empty())) {
    refuse("--standalone runs on this host alone\n  Drop it, or drop --nnodes, --host and --hostfile.");
  }
  if (hosts.empty() && count > 1) return allocated_hosts(static_cast<int>(count));
  if (hosts.empty()) hosts.push_back({.name = "localhost", .ranks = 1});
  if (count > hosts.size()) refuse("--nnodes is {}, but the list has only {}", count, count_of(hosts.size(), "host"));
  hosts.resize(count);
  return hosts;
}

}  // namespace

int JobLayout::ranks() const {
  int total = 0;
  for (const Host& host : hosts) total += host.ranks;
  return total;
}

JobLayout plan_layout(const LaunchOptions& options) {
  JobLayout layout{.hosts = choose_hosts(options)};
  if (options.ranks_per_host) {
    const int ranks = parse_ranks_per_host(*options.ranks_per_host);
    for (Host& host : layout.hosts) host.ranks = ranks;
  }
  layout.is_local = std::ranges::all_of(layout.hosts, [](const Host& host) {
    return host.name == "localhost" || host.name == "127.0.0.1" || host.name == host_name();
  });
  if (layout.is_local && !options.interface.empty()) {
    refuse("--interface chooses the network between hosts, but this job runs on one\n  Drop it, or add --host.");
  }
  return layout;
}

}  // namespace lockstep
