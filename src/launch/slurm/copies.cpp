#include "launch/slurm/copies.hpp"

#include <sys/socket.h>
#include <sys/un.h>
#include <sys/wait.h>

#include <algorithm>
#include <array>
#include <cstdio>
#include <numeric>
#include <sstream>

#include "launch/lists.hpp"
#include "launch/slurm/remote_shell.hpp"
#include "launch/slurm/srun.hpp"
#include "lockstep/core/text.hpp"
#include "lockstep/system/clock.hpp"
#include "lockstep/system/machine.hpp"
#include "lockstep/system/say.hpp"
#include "lockstep/watchdog/bytes.hpp"

namespace lockstep {
namespace {

constexpr std::string_view same_command_advice =
    "Have srun run the same command in every task, or run lockstep-run without srun. For a separate job in each task, "
    "add --standalone.";

Copy describe_self(const SlurmTask& task, const LaunchOptions& options) {
  const Variables environment = current_environment();
  std::string command = options.ranks_per_host.value_or("") + '\0' + options.host_count.value_or("");
  for (const std::string& word : std::span(options.command).subspan(1)) command += '\0' + word;
  return {.node = task.node,
          .local = task.local,
          .node_name = value_of(environment, "SLURMD_NODENAME"),
          .host_name = host_name(),
          .gpus = gpus_on_node(environment),
          .command_hash = std::hash<std::string>()(command)};
}

std::string line_for(const Copy& copy) {
  return fmt::format("copy {} {} {} {} {} {} {}\n", copy.node, copy.local, copy.node_name, copy.host_name, copy.gpus,
                     copy.command_hash, copy.address);
}

// A site's TaskProlog may print lines of its own.
std::vector<Copy> copies_in(const std::string& printed) {
  std::vector<Copy> copies;
  for (const std::string& line : entries_in(printed.substr(0, printed.rfind('\n') + 1), '\n')) {
    std::istringstream words(line);
    std::string first;
    Copy copy;
    words >> first >> copy.node >> copy.local >> copy.node_name >> copy.host_name >> copy.gpus >> copy.command_hash;
    if (!words || first != "copy") continue;
    std::getline(words >> std::ws, copy.address);
    copies.push_back(copy);
  }
  return copies;
}

// Where a follower tells its address. An abstract name leaves no file behind.
class TaskSocket {
 public:
  explicit TaskSocket(const SlurmTask& task) {
    const std::string name = fmt::format("lockstep-{}-{}-{}-{}", ::getuid(), task.step, task.node, task.local);
    name.copy(endpoint_.sun_path + 1, sizeof endpoint_.sun_path - 1);
  }

  int descriptor() const { return socket_.number(); }

  void listen() const {
    checked(::bind(descriptor(), address(), sizeof endpoint_), "wait for the first copy of lockstep-run");
    checked(::listen(descriptor(), 1), "wait for the first copy of lockstep-run");
  }

  /// Returns whether anyone had asked.
  bool tell(const Copy& copy) const {
    Channel caller(Descriptor(::accept4(descriptor(), nullptr, nullptr, SOCK_CLOEXEC)));
    if (!is_own_user(caller.descriptor())) return false;
    caller.send(line_for(copy));
    return true;
  }

  std::optional<std::string> ask() && {
    if (::connect(descriptor(), address(), sizeof endpoint_) != 0 || !is_own_user(descriptor())) return std::nullopt;
    Channel follower(std::move(socket_));
    wait_for_input(std::array{follower.descriptor()}, 5);
    return follower.receive();
  }

 private:
  static bool is_own_user(int socket) {
    ucred peer{};
    socklen_t size = sizeof peer;
    return ::getsockopt(socket, SOL_SOCKET, SO_PEERCRED, &peer, &size) == 0 && peer.uid == ::getuid();
  }
  const sockaddr* address() const { return reinterpret_cast<const sockaddr*>(&endpoint_); }

  sockaddr_un endpoint_{.sun_family = AF_UNIX};
  Descriptor socket_{checked(::socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0), "open a socket")};
};

std::vector<Copy> fetch_followers(const SlurmJob& job, double timeout_s, const SignalQueue& signals) {
  const std::vector<int>& tasks = job.tasks_per_node;
  const size_t expected = std::reduce(tasks.begin(), tasks.end()) - 1;
  if (expected == 0) return {};
  Invocation command{.arguments = launcher_command(), .environment = current_environment()};
  command.arguments.insert(command.arguments.end(), {std::string(list_copies_flag), job.task.value().step,
                                                     format_tasks_per_node(tasks), std::to_string(timeout_s)});
  ProcessTree lister(tasks.size() > 1 ? srun_on_each_node(job, command.arguments) : command);

  std::string printed;
  std::string complaints;
  bool has_warned = false;
  for (const Stopwatch waited; waited.seconds() < timeout_s + 5;) {
    const bool has_ended = lister.exit_code().has_value();
    const size_t before = printed.size();
    printed += read_available(lister.output());
    complaints += read_available(lister.errors());
    if (signals.has_asked_to_stop()) fail(ExitCode::preempted, "asked to stop before the job had started");
    if (printed.size() > before) continue;
    if (has_ended) break;
    if (waited.seconds() > 30 && !std::exchange(has_warned, true)) {
      say_warning(fmt::format("still waiting for the copies of lockstep-run in the step's other tasks.\n  {}",
                              same_command_advice));
    }
    sleep_seconds(0.01);
  }
  std::vector<Copy> followers = copies_in(printed);
  if (followers.size() < expected && !complaints.empty()) {
    say_warning("srun could not reach every node: " + complaints.substr(0, complaints.find_last_not_of('\n') + 1));
  }
  return followers;
}

}  // namespace

void Followers::gather(const SlurmJob& job, const LaunchOptions& options, const SignalQueue& signals) {
  copies_ = fetch_followers(job, options.start_timeout_s, signals);
  for (const Copy& copy : copies_) {
    if (!copy.address.empty()) channels_.push_back(connect_to(copy.address, options.start_timeout_s));
  }
  const Copy self = describe_self(job.task.value(), options);
  for (const Copy& copy : copies_) {
    if (copy.address.empty()) refuse("lockstep-run could not start on {}", copy.node_name);
    if (copy.command_hash == self.command_hash) continue;
    refuse("the copies of lockstep-run in a step make one job, but one on {} has another command than the first\n  {}",
           copy.node_name, same_command_advice);
  }
  copies_.push_back(self);
  std::ranges::sort(copies_, {}, [](const Copy& copy) { return std::pair(copy.node, copy.local); });
  if (const int tasks = std::reduce(job.tasks_per_node.begin(), job.tasks_per_node.end());
      std::ssize(copies_) < tasks) {
    refuse("the step has {} tasks, but lockstep-run has started in only {}\n  {}", tasks, copies_.size(),
           same_command_advice);
  }
}

std::vector<Copy> Followers::nodes() const {
  std::vector<Copy> firsts = copies_;
  std::erase_if(firsts, [](const Copy& copy) { return copy.local > 0; });
  return firsts;
}

void Followers::dismiss(int exit_code) {
  for (Channel& follower : channels_) follower.send(encode(exit_code));
}

int follow_leader(const SlurmJob& job, const LaunchOptions& options, const SignalQueue& signals) {
  Copy self = describe_self(job.task.value(), options);
  std::optional<Acceptor> acceptor;
  std::exception_ptr failure;
  try {
    self.address = acceptor.emplace(self.node > 0, options.interface).address();
  } catch (const Error&) {
    failure = std::current_exception();  // The leader must hear of it first, or it would wait.
  }

  // The leader is the first to call, since only it knows the address.
  std::vector<Channel> callers;
  {
    const TaskSocket socket(job.task.value());
    socket.listen();
    Stopwatch since_stop;
    for (const Stopwatch waited; callers.empty(); sleep_seconds(0.01)) {
      if (socket.tell(self) && failure) std::rethrow_exception(failure);
      if (acceptor) callers = acceptor->admit();
      // A leader that already has the address is about to call.
      if (!signals.has_asked_to_stop()) since_stop = {};
      if (since_stop.seconds() > 2 && callers.empty()) return static_cast<int>(ExitCode::preempted);
      if (waited.seconds() > options.start_timeout_s + 10) {
        refuse("the step's first task has not started lockstep-run, or cannot reach {}\n  {}", self.node_name,
               same_command_advice);
      }
    }
  }
  Channel leader = std::move(callers.front());
  callers.erase(callers.begin());
  keep_alive(leader);

  while (leader.is_open()) {
    for (Channel& client : std::exchange(callers, {})) serve_remote_shell(std::move(client));
    std::vector<int> descriptors = acceptor.value().descriptors();
    descriptors.push_back(leader.descriptor());
    wait_for_input(descriptors, 1);
    while (::waitpid(-1, nullptr, WNOHANG) > 0) {
    }
    if (const std::optional<std::string> message = leader.receive()) {
      std::string_view bytes = *message;
      return decode<int>(bytes).value_or(static_cast<int>(ExitCode::bug));
    }
    callers = acceptor.value().admit();
  }
  fail(ExitCode::rank_lost, "{} has lost the launcher on the job's first node.", self.node_name);
}

int list_copies(std::span<const std::string> arguments) {
  if (arguments.size() != 3) refuse("{} is for lockstep-run's own use", list_copies_flag);
  const int node = std::stoi(value_of(current_environment(), "SLURM_NODEID"));
  const int tasks = parse_tasks_per_node(arguments[1]).at(node);
  const Stopwatch waited;
  for (int local = node == 0 ? 1 : 0; local < tasks && waited.seconds() < std::stod(arguments[2]);) {
    if (const auto line = TaskSocket({.step = arguments[0], .node = node, .local = local}).ask()) {
      (void)std::fputs(line->c_str(), stdout);
      ++local;
    } else {
      sleep_seconds(0.01);
    }
  }
  return 0;
}

}  // namespace lockstep
