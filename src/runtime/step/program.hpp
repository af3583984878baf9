#pragma once

#include <functional>
#include <string>
#include <vector>

#include "lockstep/comm/communicator.hpp"
#include "lockstep/comm/world.hpp"
#include "lockstep/compile/plan.hpp"
#include "lockstep/runtime/profile.hpp"

namespace lockstep {

/// Work with all its addresses worked out, so that queueing it allocates nothing.
class Program {
 public:
  struct Command {
    std::string activity;  ///< What the watchdog says that this rank was last in.
    Label label;
    double flops = 0;
    const Collective* starts = nullptr;  ///< The reduction that it starts, if any.
    std::function<void(Stream&)> work;
  };

  void add(Command command) { commands_.push_back(std::move(command)); }
  void add(const std::string& activity, std::function<void(Stream&)> work);
  /// The launch's plan must outlive the program.
  void add(const Launch& launch, std::span<void* const> bound, std::byte* scratch);
  void add(const Plan& plan, std::span<void* const> bound, std::byte* scratch);

  const std::vector<Command>& commands() const { return commands_; }
  void queue(Stream& stream, World& world) const;

 private:
  std::vector<Command> commands_;
};

}  // namespace lockstep
