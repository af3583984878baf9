#include "launch/elastic/host_check.hpp"

#include <fcntl.h>
#include <spawn.h>
#include <sys/wait.h>

#include <algorithm>
#include <array>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <iterator>
#include <utility>

#include "launch/hostfile.hpp"
#include "launch/lists.hpp"
#include "launch/process.hpp"
#include "lockstep/comm/mpi_version.hpp"
#include "lockstep/core/shell.hpp"
#include "lockstep/core/text.hpp"

namespace lockstep {
namespace {

// Each call holds a descriptor.
constexpr ptrdiff_t most_calls_at_once = 256;
constexpr double seconds_between_calls = 1;
// A call to a host that was down may hang on, though a new one would get through.
constexpr double longest_call_s = 20;
// For how long a host tries to call back.
constexpr double answer_within_s = 5;

constexpr std::string_view answer_flag = "--answer-host-check";

// The setting lists choices, as in "ssh : rsh".
std::vector<std::string> find_agent(const MpiSettings& settings) {
  const auto chosen = open_mpi_major_version() >= 5
                          ? settings.find({"plm_ssh_agent", "plm_rsh_agent", "orte_rsh_agent"})
                          : settings.find({"plm_rsh_agent", "orte_rsh_agent", "pls_rsh_agent"});
  const std::string list = chosen ? chosen->value : "ssh : rsh";
  for (const std::string& choice : entries_in(list, ':')) {
    std::vector<std::string> words = words_in(choice);
    if (!words.empty() && can_run(words.front())) return words;
  }
  refuse("other hosts are reached by {}, which is not installed here\n  Install it, or set {}.", quote(list),
         chosen ? chosen->origin : "OMPI_MCA_plm_rsh_agent");
}

std::vector<std::string> remote_shell_to(const Host& host, const MpiSettings& settings) {
  const bool is_prrte = open_mpi_major_version() >= 5;
  std::vector<std::string> command = find_agent(settings);
  if (std::filesystem::path(command.front()).filename() == "ssh") command.emplace_back("-x");
  if (const auto more = is_prrte ? settings.find({"plm_ssh_args", "plm_rsh_args"}) : settings.find({"plm_rsh_args"})) {
    std::ranges::copy(words_in(more->value), std::back_inserter(command));
  }
  if (host.port) command.insert(command.end(), {"-p", std::to_string(*host.port)});
  const std::string name = is_prrte || settings.keeps_domains() ? host.name : without_domain(host.name);
  command.push_back(host.user.empty() ? name : host.user + "@" + name);
  return command;
}

// The address shows on command lines, but its token is good for nothing else.
std::vector<std::string> answer_command(const std::string& executable, size_t index, const std::string& address) {
  std::vector<std::string> command{"env"};
  if (const char* folders = std::getenv("LD_LIBRARY_PATH"))
    command.push_back(fmt::format("LD_LIBRARY_PATH={}", folders));
  command.insert(command.end(), {executable, "launch", std::string(answer_flag), std::to_string(index)});
  std::ranges::copy(words_in(address), std::back_inserter(command));
  std::ranges::transform(command, command.begin(), as_shell_word);
  return command;
}

}  // namespace

std::string HostCheck::Reply::describe(const std::string& name) const {
  return fmt::format("{} does not answer{}{}", name, words.empty() ? "." : ": ", words);
}

HostCheck::HostCheck(const std::vector<Host>& hosts, const std::string& executable, const std::string& interface,
                     const MpiSettings& settings)
    : acceptor_(!std::ranges::all_of(hosts, &Host::is_here), interface), calls_(hosts.size()), replies_(hosts.size()) {
  for (size_t index = 0; index < hosts.size(); ++index) {
    Call& call = calls_[index];
    call.host = hosts[index].name;
    replies_[index].has_answered = hosts[index].is_here;
    if (hosts[index].is_here) continue;
    call.command = remote_shell_to(hosts[index], settings);
    std::ranges::copy(answer_command(executable, index, acceptor_.address()), std::back_inserter(call.command));
  }
}

HostCheck::~HostCheck() {
  for (Call& call : calls_) finish(call);
}

const std::vector<HostCheck::Reply>& HostCheck::poll() {
  const double passed = since_poll_.lap(1);
  hear_callers();
  ptrdiff_t running = std::ranges::count_if(calls_, [](const Call& call) { return call.pid != 0; });
  for (size_t index = 0; index < calls_.size(); ++index) {
    Call& call = calls_[index];
    Reply& reply = replies_[index];
    if (reply.has_answered) continue;
    if (call.since_start) reply.seconds += passed;
    const bool is_due = !call.since_start || call.since_start->seconds() >= seconds_between_calls;
    if (call.pid != 0) {
      attend(call, reply);
    } else if (is_due && running < most_calls_at_once) {
      start(call);
      ++running;
    }
  }
  return replies_;
}

void HostCheck::hear_callers() {
  std::ranges::move(acceptor_.admit(), std::back_inserter(callers_));
  for (Channel& caller : callers_) {
    const std::optional<std::string> message = caller.receive();
    if (!message) continue;
    caller.close();
    const size_t index = std::strtoul(message->c_str(), nullptr, 10);
    if (index >= calls_.size() || !calls_[index].since_start) continue;
    replies_[index] = {.has_answered = true, .seconds = calls_[index].since_start->seconds()};
    finish(calls_[index]);
  }
  std::erase_if(callers_, [](const Channel& caller) { return !caller.is_open(); });
}

std::string HostCheck::list_silent() const {
  std::string lines;
  for (size_t index = 0; index < calls_.size(); ++index) {
    if (!replies_[index].has_answered) lines += "\n  " + replies_[index].describe(calls_[index].host);
  }
  return lines;
}

// In a session of its own, as under mpirun: it cannot ask for a password, and all that it starts can be ended.
void HostCheck::start(Call& call) {
  std::array<int, 2> ends{};
  checked(::pipe2(ends.data(), O_CLOEXEC | O_NONBLOCK), "make a pipe");
  call.errors = Descriptor(ends[0]);
  const Descriptor writing_end(ends[1]);
  const std::vector<char*> arguments = pointers_to(call.command);

  posix_spawn_file_actions_t streams;
  ::posix_spawn_file_actions_init(&streams);
  ::posix_spawn_file_actions_addopen(&streams, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
  ::posix_spawn_file_actions_addopen(&streams, STDOUT_FILENO, "/dev/null", O_WRONLY, 0);
  ::posix_spawn_file_actions_adddup2(&streams, writing_end.number(), STDERR_FILENO);
  posix_spawnattr_t attributes;
  ::posix_spawnattr_init(&attributes);
  ::posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSID | POSIX_SPAWN_SETSIGMASK);
  const int failure = ::posix_spawnp(&call.pid, arguments[0], &streams, &attributes, arguments.data(), environ);
  ::posix_spawnattr_destroy(&attributes);
  ::posix_spawn_file_actions_destroy(&streams);
  if (failure != 0) {
    call.pid = 0;
    refuse("cannot run {}: {}", call.command.front(), std::generic_category().message(failure));
  }
  call.since_start.emplace();
}

void HostCheck::attend(Call& call, Reply& reply) {
  // It is left a zombie, so that its id stays that of its group.
  siginfo_t end{};
  ::waitid(P_PID, call.pid, &end, WEXITED | WNOHANG | WNOWAIT);
  std::string text = read_available(call.errors);
  text.resize(text.find_last_not_of("\r\n") + 1);
  if (!text.empty()) reply.words = text.substr(text.rfind('\n') + 1);

  const bool has_ended = end.si_pid != 0;
  // An agent may return at once, and leave the command running.
  const double patience_s = !has_ended ? longest_call_s : end.si_status == 0 ? answer_within_s : 0;
  if (call.since_start->seconds() < patience_s) return;
  reply.lacks_lockstep = has_ended && (end.si_status == 126 || end.si_status == 127);
  ++reply.failures;
  finish(call);
}

void HostCheck::finish(Call& call) {
  if (call.pid == 0) return;
  ::kill(-call.pid, SIGKILL);
  ::waitpid(std::exchange(call.pid, 0), nullptr, 0);
  call.errors = Descriptor();
}

std::optional<int> answer_host_check(std::span<const std::string> arguments) {
  if (arguments.size() < 2 || arguments.front() != answer_flag) return std::nullopt;
  // The launcher may give up before this does. It shows the last line.
  (void)std::fputs("it runs commands, but does not reach this host over the job's network.\n", stderr);
  std::string address;
  for (const std::string& word : arguments.subspan(2)) address += word + " ";
  try {
    connect_to(address, 2 * answer_within_s).send(arguments[1]);
    return 0;
  } catch (const Error&) {
    return static_cast<int>(ExitCode::rank_lost);
  }
}

}  // namespace lockstep
