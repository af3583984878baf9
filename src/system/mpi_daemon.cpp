#include "lockstep/system/mpi_daemon.hpp"

#include <fcntl.h>
#include <poll.h>
#include <sys/socket.h>
#include <sys/syscall.h>

#include <algorithm>
#include <atomic>
#include <csignal>
#include <cstdlib>
#include <fstream>

#include "lockstep/system/processes.hpp"

namespace lockstep {
namespace {

std::atomic<const DaemonHold*> current_hold = nullptr;
std::atomic<bool> holding = false;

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

// When either socket closes, the kernel signals the owner of the other. So not even a SIGKILL leaves the daemon
// stopped.
DaemonHold::DaemonHold(Cause cause) : cause_(cause) {
  constexpr std::string_view purpose = "watch Open MPI's daemon";
  const pid_t parent = ::getppid();
  if (!is_daemon_of_this_job(parent)) return;
  std::array<int, 2> ends{};
  checked(::socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()), purpose);
  tripwire_ = {Descriptor(ends[0]), Descriptor(ends[1])};
  for (const int end : ends) {
    checked(::fcntl(end, F_SETOWN, parent), purpose);
    checked(::fcntl(end, F_SETSIG, SIGCONT), purpose);
  }
  daemon_ = parent;
  // lockstep-run keeps this variable from the daemons, as it does Slurm's signals.
  if (const char* task = std::getenv("SLURM_TASK_PID")) {
    slurmstepd_ = parent_of(static_cast<pid_t>(std::strtol(task, nullptr, 10)));
  }
  current_hold = this;
}

DaemonHold::~DaemonHold() {
  current_hold = nullptr;
  holding = false;
}

void DaemonHold::note_sigterm(pid_t sender) {
  const DaemonHold* hold = current_hold;
  if (hold == nullptr || (sender != hold->daemon_ && sender != hold->slurmstepd_)) return;
  // Only now, since mpirun passes every SIGCONT on to the ranks, and says so.
  const auto set_off = [](const Descriptor& end) { return ::fcntl(end.number(), F_SETFL, O_ASYNC) == 0; };
  const bool is_held = std::ranges::all_of(hold->tripwire_, set_off) && ::kill(hold->daemon_, SIGSTOP) == 0;
  holding = is_held && hold->cause_ == Cause::lost_host;
}

bool DaemonHold::is_holding() { return holding; }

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
