#pragma once

// What takes the place of ssh between the nodes of a step, with the copies of the launcher as its servers.
//
// Left to itself, mpirun would start its daemons by an srun. They would then die of the SIGTERM by which Slurm asks the
// job to save, and so would that srun, which kills its step.

#include <map>
#include <span>
#include <string>
#include <string_view>

#include "launch/process.hpp"
#include "lockstep/watchdog/channel.hpp"

namespace lockstep {

/// The launcher's flag for `run_remote_shell`.
inline constexpr std::string_view remote_shell_flag = "--remote-shell";

/// The variables that have mpirun use it. `servers` has each node's `Acceptor::address`.
Variables remote_shell_settings(const std::map<std::string, std::string>& servers);

/// The client. Takes `HOST COMMAND...`, and like ssh returns the command's exit code, or 255.
int run_remote_shell(std::span<const std::string> arguments);

/// Runs a client's command in a child process, which ends it all when the client or this process is gone.
void serve_remote_shell(Channel client);

/// Has the kernel close `channel` after five minutes in which the other host does not answer.
void keep_alive(const Channel& channel);

}  // namespace lockstep
