#pragma once

#include <sys/types.h>

#include <optional>
#include <string>
#include <vector>

#include "launch/environment.hpp"
#include "lockstep/system/descriptor.hpp"

namespace lockstep {

/// Some of what a pipe that never blocks holds now.
std::string read_available(const Descriptor& pipe);

/// As exec takes them, with a null at the end.
std::vector<char*> pointers_to(std::vector<std::string>& words);

struct Invocation {
  std::vector<std::string> arguments;  ///< The first is looked for on the PATH.
  Variables environment;
};

/// A child with all that descends from it, none of which outlives this object. There can be one at a time.
///
/// Signals that are meant for the whole job must not end the child early. So it has a session of its own, out of the
/// reach of a terminal's Ctrl-C, and starts with SIGTERM, SIGUSR1 and SIGUSR2 blocked. It gets SIGINT if this
/// process is killed.
class ProcessTree {
 public:
  explicit ProcessTree(const Invocation& command);
  ProcessTree(const ProcessTree&) = delete;
  ProcessTree& operator=(const ProcessTree&) = delete;
  ~ProcessTree() { kill_all(); }

  /// Pipes from the child, which never block.
  const Descriptor& output() const { return output_; }
  const Descriptor& errors() const { return errors_; }

  /// Once the child has ended: its exit code, or 128 plus the signal that killed it.
  std::optional<int> exit_code();
  /// Whether someone has sent the child one of those three, which it holds but does not see.
  bool holds_stop_signal();
  void signal_child(int signal);
  /// By SIGKILL, which also ends a process that is stopped.
  void kill_all();

 private:
  pid_t pid_ = 0;
  std::optional<int> exit_code_;
  std::vector<pid_t> inherited_;
  Descriptor output_;
  Descriptor errors_;
};

}  // namespace lockstep
