#include "launch/signals.hpp"

#include <sys/signalfd.h>

#include <algorithm>
#include <csignal>

#include "lockstep/system/stop_signals.hpp"

namespace lockstep {

SignalQueue::SignalQueue() {
  sigset_t signals;
  sigemptyset(&signals);
  for (const int signal : claim_stop_signals()) sigaddset(&signals, signal);
  for (const int signal : {SIGTSTP, SIGCHLD, SIGPIPE}) sigaddset(&signals, signal);
  // If a parent has left SIGCHLD ignored, the kernel throws away mpirun's exit code.
  std::signal(SIGCHLD, SIG_DFL);
  checked(::sigprocmask(SIG_BLOCK, &signals, nullptr), "block signals");
  queue_ = Descriptor(checked(::signalfd(-1, &signals, SFD_CLOEXEC | SFD_NONBLOCK), "receive signals"));
}

std::optional<int> SignalQueue::next() const {
  signalfd_siginfo signal{};
  if (::read(descriptor(), &signal, sizeof signal) != sizeof signal) return std::nullopt;
  return *seen_.insert(static_cast<int>(signal.ssi_signo)).first;
}

bool SignalQueue::has_asked_to_stop() const {
  while (next()) {
  }
  return std::ranges::any_of(seen_, asks_to_stop);
}

bool SignalQueue::asks_to_stop(int signal) { return signal != SIGTSTP && signal != SIGCHLD && signal != SIGPIPE; }

}  // namespace lockstep
