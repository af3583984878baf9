#include "lockstep/system/stranded_daemon.hpp"

#include <poll.h>
#include <sys/syscall.h>

#include <algorithm>
#include <array>
#include <csignal>
#include <cstdlib>
#include <fstream>

#include "lockstep/system/descriptor.hpp"

namespace lockstep {
namespace {

bool is_daemon_of_this_job(pid_t pid) {
  // Open MPI 5's daemons can also be a lasting service for many jobs, whose names then start otherwise.
  const char* job = std::getenv("PMIX_NAMESPACE");
  if (job != nullptr && std::string_view(job).starts_with("prte-")) return false;
  constexpr std::array names{"mpirun", "mpiexec", "orterun", "orted", "prterun", "prted"};
  std::string name;
  std::ifstream(fmt::format("/proc/{}/comm", pid)) >> name;
  return std::ranges::any_of(names, [&](const char* known) { return name.starts_with(known); });
}

}  // namespace

void end_daemon_if_stranded() {
  constexpr int patience_ms = 4000;
  const pid_t parent = ::getppid();
  // Unlike its id, this descriptor can never come to mean another process.
  const Descriptor daemon(static_cast<int>(::syscall(SYS_pidfd_open, parent, 0)));
  if (!daemon.is_open() || !is_daemon_of_this_job(parent) || ::fork() != 0) return;

  // It leaves the rank's process group, which the daemon kills, and lets go of its pipes, sockets and locks.
  if (::setsid() >= 0 && ::dup2(daemon.number(), 0) == 0 && ::syscall(SYS_close_range, 1, ~0U, 0) == 0) {
    pollfd ended{.fd = 0, .events = POLLIN};
    if (::poll(&ended, 1, patience_ms) == 0) ::syscall(SYS_pidfd_send_signal, 0, SIGKILL, nullptr, 0);
  }
  ::_exit(0);
}

}  // namespace lockstep
