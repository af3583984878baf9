#pragma once

#include <functional>
#include <map>
#include <memory>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "lockstep/comm/communicator.hpp"
#include "lockstep/comm/world.hpp"
#include "lockstep/compile/plan.hpp"
#include "lockstep/data/pass_size.hpp"
#include "lockstep/runtime/profile.hpp"

namespace lockstep {

/// Work that is queued again and again with the same addresses.
class Repeated {
 public:
  /// The first run stays uncaptured, since libraries set themselves up on first use. Later ones are replayed.
  template <typename Work>
  void queue(Stream& stream, World& world, const Work& work) {
    if (std::exchange(has_run_, true) && !recording_) recording_ = stream.capture(std::cref(work));
    if (!recording_) return work();
    world.advance("launching the step");
    recording_->replay(stream);
  }

 private:
  bool has_run_ = false;
  std::unique_ptr<Recording> recording_;
};

/// By their first launch. Such a pass has no collective, so each rank may capture its own.
using RepeatedPasses = std::map<const Launch*, Repeated>;

/// A pass whose size is known only when it is queued. Its addresses are worked out then, since commands for each size
/// of each micro-batch would take too much memory.
struct VaryingPass {
  const PassSize* size = nullptr;
  std::map<PassSize, std::span<const Launch>> launches;
  std::vector<void*> bound;  ///< The same at each size.
  std::byte* scratch = nullptr;
  RepeatedPasses* repeated = nullptr;  ///< If it is captured. All that share this have the same addresses.
};

/// Work with all its addresses worked out, so that queueing it allocates nothing.
class Program {
 public:
  struct Command {
    std::string activity;  ///< What the watchdog says that this rank was last in.
    Label label;
    double flops = 0;
    const Collective* starts = nullptr;  ///< The reduction that it starts, if any.
    std::function<void(Stream&)> work;
    std::shared_ptr<const VaryingPass> varying;  ///< What `work` queues, if it is such a pass.
  };

  void add(Command command) { commands_.push_back(std::move(command)); }
  void add(const std::string& activity, std::function<void(Stream&)> work);
  /// The launch's plan must outlive the program.
  void add(const Launch& launch, std::span<void* const> bound, std::byte* scratch);
  void add(const Plan& plan, std::span<void* const> bound, std::byte* scratch);
  void add(VaryingPass pass, World& world);

  /// With a command for each launch of the varying passes, at their present sizes.
  std::vector<Command> commands() const;
  void queue(Stream& stream, World& world) const;

 private:
  std::vector<Command> commands_;
};

}  // namespace lockstep
