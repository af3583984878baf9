#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "gpu/dice.hpp"
#include "gpu/memory.hpp"

namespace lockstep::standin {

/// One thing that the device does. It holds its arguments by value, and each launch of a graph runs a new copy.
struct Work {
  std::string name;
  /// Returns false to be called again later, as a collective does while it waits for other ranks.
  std::function<bool()> attempt = [] { return true; };
};

/// Work that waits for no other rank.
Work at_once(std::string name, std::function<void()> action);

/// Work that was queued.
struct RunSetup {
  Work work;
  uint64_t number = 0;
  bool done = false;
  size_t unfinished_predecessors = 0;
  std::vector<std::weak_ptr<RunSetup>> predecessors;
  std::vector<std::shared_ptr<RunSetup>> successors;
};

using Tasks = std::vector<std::shared_ptr<RunSetup>>;

bool all_done(const Tasks& tasks);

/// Runs queued work only when the host asks after it, in an order that respects nothing but stated dependencies.
class Scheduler {
 public:
  Scheduler(Memory& memory, uint64_t seed) : memory_(memory), seed_(seed), dice_(seed) {}

  std::shared_ptr<RunSetup> add(Work work, const Tasks& after);
  /// Runs work until `goals` are done, or all that they still need waits for other ranks.
  void run_towards(const Tasks& goals);
  /// The tasks that nothing else follows: once they are done, so is the device.
  Tasks last_tasks() const;
  /// The name of the work that is running, or "the host".
  std::string culprit() const { return running_ != nullptr ? running_->work.name : "the host"; }

 private:
  /// Each order is the worst case for one kind of missing wait.
  enum class Order {
    only_needed,   ///< Leaves all else undone, so a consumer that does not wait finds nothing produced.
    newest_first,  ///< Runs all it can, so a writer that does not wait overtakes the readers before it.
    shuffled,
  };

  Order next_order();
  /// Removes the task to run next from `ready_`.
  std::shared_ptr<RunSetup> take(Order order);
  bool attempt(RunSetup& task);

  Memory& memory_;
  uint64_t seed_;
  Dice dice_;
  uint64_t tasks_added_ = 0;
  Tasks ready_;  ///< These own all other unfinished tasks, through `successors`.
  const RunSetup* running_ = nullptr;
};

}  // namespace lockstep::standin
