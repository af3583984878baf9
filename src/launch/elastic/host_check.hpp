#pragma once

#include <sys/types.h>

#include <optional>
#include <string>
#include <vector>

#include "launch/layout.hpp"
#include "lockstep/system/clock.hpp"
#include "lockstep/watchdog/channel.hpp"

namespace lockstep {

/// Asks hosts whether they can join a job. Each is told to call back, the way that mpirun would start its daemon: that
/// ssh works is not enough, since it may take another network. All are asked at once, and again for as long as they do
/// not answer.
class HostCheck {
 public:
  struct Reply {
    bool has_answered = false;
    int failures = 0;
    bool lacks_lockstep = false;  ///< Its shell cannot run the executable, so waiting will not help.
    double seconds = 0;           ///< Since it was first asked; once it has answered, how long that call took.
    std::string words;            ///< The agent's last line: "ssh: connect to host node-b port 22: Connection refused".

    /// "node-b does not answer", and why.
    std::string describe(const std::string& name) const;
  };

  /// How long a host that is not known to be lost may take.
  static constexpr double usual_patience_s = 10;

  /// The hosts run `executable`, and call this one on `interface`, or without one on any.
  HostCheck(const std::vector<Host>& hosts, const std::string& executable, const std::string& interface,
            const MpiSettings& settings);
  HostCheck(const HostCheck&) = delete;
  HostCheck& operator=(const HostCheck&) = delete;
  ~HostCheck();

  /// Does not wait. The replies are in the order of the hosts.
  const std::vector<Reply>& poll();
  /// An indented line for each host that has not answered.
  std::string list_silent() const;

 private:
  struct Call {
    std::string host;
    std::vector<std::string> command;
    pid_t pid = 0;  ///< While it runs.
    Descriptor errors;
    std::optional<Stopwatch> since_start;
  };

  static void start(Call& call);
  static void attend(Call& call, Reply& reply);
  static void finish(Call& call);
  void hear_callers();

  Acceptor acceptor_;
  std::vector<Channel> callers_;
  std::vector<Call> calls_;
  std::vector<Reply> replies_;
  Stopwatch since_poll_;
};

}  // namespace lockstep
