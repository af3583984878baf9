#include "launch/process.hpp"

#include <fcntl.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include <algorithm>
#include <array>
#include <csignal>
#include <cstdlib>
#include <filesystem>
#include <fstream>

#include "lockstep/system/clock.hpp"
#include "lockstep/system/processes.hpp"

namespace lockstep {
namespace {

constexpr std::array held_signals{SIGTERM, SIGUSR1, SIGUSR2};

struct Pipe {
  Descriptor from;
  Descriptor to;
};

Pipe make_pipe() {
  std::array<int, 2> ends{};
  checked(::pipe2(ends.data(), O_CLOEXEC), "make a pipe");
  return {.from = Descriptor(ends[0]), .to = Descriptor(ends[1])};
}

// Runs between fork and exec, where it must not allocate. Returns only if it fails.
void become(char* const* arguments, char* const* environment, const std::array<int, 3>& streams, pid_t parent) {
  for (int stream = 0; stream < 3; ++stream) {
    if (::dup2(streams[stream], stream) < 0) return;
  }
  sigset_t blocked;
  sigemptyset(&blocked);
  for (const int signal : held_signals) sigaddset(&blocked, signal);
  // A shell starts its background jobs with SIGINT ignored.
  if (::setsid() < 0 || std::signal(SIGINT, SIG_DFL) == SIG_ERR) return;
  if (::sigprocmask(SIG_SETMASK, &blocked, nullptr) != 0) return;
  if (::prctl(PR_SET_PDEATHSIG, SIGINT) != 0 || ::getppid() != parent) return;
  ::execvpe(arguments[0], arguments, environment);
}

std::vector<pid_t> own_children() {
  std::vector<pid_t> children;
  std::error_code ignored;
  for (const auto& entry : std::filesystem::directory_iterator("/proc", ignored)) {
    const auto process = static_cast<pid_t>(std::strtol(entry.path().filename().c_str(), nullptr, 10));
    if (process != 0 && parent_of(process) == ::getpid()) children.push_back(process);
  }
  return children;
}

}  // namespace

std::vector<char*> pointers_to(std::vector<std::string>& words) {
  std::vector<char*> pointers(words.size() + 1);
  std::ranges::transform(words, pointers.begin(), [](std::string& word) { return word.data(); });
  return pointers;
}

std::string read_available(const Descriptor& pipe) {
  std::string text(1 << 14, '\0');
  text.resize(std::max<ssize_t>(::read(pipe.number(), text.data(), text.size()), 0));
  return text;
}

// A shell that execs this program can leave it children that are not the job's, as in `> >(tee log)`.
ProcessTree::ProcessTree(const Invocation& command) : inherited_(own_children()) {
  // Orphans then become this process's children, and so can be found.
  checked(::prctl(PR_SET_CHILD_SUBREAPER, 1), "adopt orphaned ranks");
  std::vector<std::string> arguments = command.arguments;
  std::vector<std::string> environment;
  for (const auto& [name, value] : command.environment) environment.push_back(name + "=" + value);
  const std::vector<char*> argument_pointers = pointers_to(arguments);
  const std::vector<char*> environment_pointers = pointers_to(environment);

  const Descriptor nothing(checked(::open("/dev/null", O_RDONLY | O_CLOEXEC), "open /dev/null"));
  Pipe output = make_pipe();
  Pipe errors = make_pipe();
  Pipe failure = make_pipe();
  for (const Pipe* pipe : {&output, &errors}) checked(::fcntl(pipe->from.number(), F_SETFL, O_NONBLOCK), "make a pipe");

  const pid_t parent = ::getpid();
  pid_ = checked(::fork(), "start a process");
  if (pid_ == 0) {
    become(argument_pointers.data(), environment_pointers.data(),
           {nothing.number(), output.to.number(), errors.to.number()}, parent);
    const int cause = errno;
    ::_exit(::write(failure.to.number(), &cause, sizeof cause) > 0 ? 127 : 126);
  }
  output_ = std::move(output.from);
  errors_ = std::move(errors.from);

  failure.to = Descriptor();
  if (int cause = 0; ::read(failure.from.number(), &cause, sizeof cause) > 0) {
    kill_all();
    refuse("cannot run {}: {}\n  It comes with Open MPI: on Debian and Ubuntu, in the package openmpi-bin.",
           arguments.front(), std::generic_category().message(cause));
  }
}

std::optional<int> ProcessTree::exit_code() {
  if (int status = 0; !exit_code_ && ::waitpid(pid_, &status, WNOHANG) == pid_) {
    exit_code_ = WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
  }
  return exit_code_;
}

bool ProcessTree::holds_stop_signal() {
  if (exit_code()) return false;
  std::ifstream status(fmt::format("/proc/{}/status", pid_));
  uint64_t pending = 0;
  for (std::string word; status >> word;) {
    if (word == "ShdPnd:") status >> std::hex >> pending;
  }
  return std::ranges::any_of(held_signals, [&](int signal) { return (pending >> (signal - 1) & 1) != 0; });
}

void ProcessTree::signal_child(int signal) {
  if (!exit_code()) ::kill(pid_, signal);
}

void ProcessTree::kill_all() {
  // Generation by generation: a child's id cannot pass to another process before it is reaped, but a grandchild's can.
  // The deadline is for a process that is stuck in a driver.
  for (const Stopwatch waited; waited.seconds() < 10; sleep_seconds(0.002)) {
    exit_code();
    std::vector<pid_t> children = own_children();
    std::erase_if(children, [&](pid_t child) { return std::ranges::count(inherited_, child) > 0; });
    if (children.empty()) return;
    for (const pid_t child : children) {
      ::kill(child, SIGKILL);
      if (child != pid_) ::waitpid(child, nullptr, WNOHANG);
    }
  }
}

}  // namespace lockstep
