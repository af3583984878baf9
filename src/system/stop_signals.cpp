#include "lockstep/system/stop_signals.hpp"

#include <sys/prctl.h>
#include <unistd.h>

#include <atomic>
#include <csignal>
#include <cstdlib>

#include "lockstep/system/descriptor.hpp"
#include "lockstep/system/interrupts.hpp"
#include "lockstep/system/mpi_daemon.hpp"

namespace lockstep {
namespace {

std::atomic<bool> received = false;
std::atomic<bool> received_usr1 = false;
constinit Interrupts interrupts;

void on_stop_signal(int signal, siginfo_t* details, void* /*context*/) {
  if (signal == SIGTERM) DaemonHold::note_sigterm(details->si_pid);
  received = true;
  if (signal == SIGUSR1) received_usr1 = true;
  if (signal != SIGINT || interrupts.note() != Interrupts::Kind::second) return;
  (void)std::signal(SIGINT, SIG_DFL);
  (void)std::raise(SIGINT);
}

}  // namespace

std::vector<int> claim_stop_signals() {
  std::vector signals = {SIGTERM, SIGINT, SIGUSR1, SIGUSR2, SIGXCPU};
  if (std::signal(SIGHUP, SIG_IGN) != SIG_IGN) signals.push_back(SIGHUP);
  return signals;
}

void catch_stop_signals() {
  for (const int signal : claim_stop_signals()) {
    struct sigaction action{};
    action.sa_sigaction = on_stop_signal;
    action.sa_flags = SA_RESTART | SA_SIGINFO;
    checked(::sigaction(signal, &action, nullptr), "catch signals");
  }
  // In `lockstep train | tee log`, Ctrl-C ends tee as well, and the next line of output must not end the save.
  (void)std::signal(SIGPIPE, SIG_IGN);
}

bool stop_signal_received() { return received; }

bool sigusr1_received() { return received_usr1; }

void stop_with_parent() {
  constexpr const char* variable = "LOCKSTEP_PARENT";
  const char* named = std::getenv(variable);
  if (named == nullptr) return;
  const auto parent = static_cast<pid_t>(std::strtol(named, nullptr, 10));
  ::unsetenv(variable);  // The ranks have another parent.
  checked(::prctl(PR_SET_PDEATHSIG, SIGTERM), "watch the parent process");
  if (::getppid() != parent && ::kill(parent, 0) != 0) (void)std::raise(SIGTERM);
}

}  // namespace lockstep
