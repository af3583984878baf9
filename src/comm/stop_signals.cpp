#include "comm/stop_signals.hpp"

#include <atomic>
#include <csignal>

#include "lockstep/comm/descriptor.hpp"

namespace lockstep {
namespace {

std::atomic<bool> received = false;

}  // namespace

void catch_stop_signals() {
  for (const int signal : {SIGTERM, SIGINT, SIGUSR1}) {
    struct sigaction action{};
    action.sa_handler = [](int) { received = true; };
    action.sa_flags = static_cast<int>(signal == SIGINT ? SA_RESTART | SA_RESETHAND : SA_RESTART);
    checked(::sigaction(signal, &action, nullptr), "catch signals");
  }
  // In `lockstep train | tee log`, Ctrl-C ends tee as well, and the next line of output must not end the save.
  (void)std::signal(SIGPIPE, SIG_IGN);
}

bool stop_signal_received() { return received; }

}  // namespace lockstep
