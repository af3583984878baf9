#include "gpu/scheduler.hpp"

#include <algorithm>
#include <unordered_set>

namespace lockstep::standin {
namespace {

/// The unfinished tasks among `from` and those that `links` leads to from them.
template <typename Links>
std::unordered_set<std::shared_ptr<RunSetup>> reachable(Tasks from, Links RunSetup::* links) {
  std::unordered_set<std::shared_ptr<RunSetup>> found;
  while (!from.empty()) {
    const std::shared_ptr<RunSetup> task = std::move(from.back());
    from.pop_back();
    if (!task || task->done || !found.insert(task).second) continue;
    for (const auto& link : (*task).*links) from.push_back(std::weak_ptr<RunSetup>(link).lock());
  }
  return found;
}

}  // namespace

Work at_once(std::string name, std::function<void()> action) {
  return {.name = std::move(name), .attempt = [action = std::move(action)] {
            action();
            return true;
          }};
}

bool all_done(const Tasks& tasks) {
  return std::ranges::all_of(tasks, [](const auto& task) { return task->done; });
}

std::shared_ptr<RunSetup> Scheduler::add(Work work, const Tasks& after) {
  auto task = std::make_shared<RunSetup>(RunSetup{.work = std::move(work), .number = ++tasks_added_});
  for (const auto& predecessor : after) {
    if (predecessor->done) continue;
    predecessor->successors.push_back(task);
    task->predecessors.push_back(predecessor);
    ++task->unfinished_predecessors;
  }
  if (task->unfinished_predecessors == 0) ready_.push_back(task);
  return task;
}

void Scheduler::run_towards(const Tasks& goals) {
  if (all_done(goals)) return;
  const Order order = next_order();
  const auto needed = reachable(goals, &RunSetup::predecessors);
  Tasks set_aside;
  memory_.open_device_memory(true);
  while (!ready_.empty() && (order == Order::newest_first || !all_done(goals))) {
    const std::shared_ptr<RunSetup> task = take(order);
    const bool wanted = order != Order::only_needed || needed.contains(task);
    if (!wanted || !attempt(*task)) set_aside.push_back(task);
  }
  memory_.open_device_memory(false);
  ready_.insert(ready_.end(), set_aside.begin(), set_aside.end());
}

Tasks Scheduler::last_tasks() const {
  Tasks last;
  for (const auto& task : reachable(ready_, &RunSetup::successors)) {
    if (task->successors.empty()) last.push_back(task);
  }
  return last;
}

Scheduler::Order Scheduler::next_order() {
  if (seed_ == 0) return Order::only_needed;
  if (seed_ == 1) return Order::newest_first;
  return static_cast<Order>(dice_.below(3));
}

std::shared_ptr<RunSetup> Scheduler::take(Order order) {
  const auto chosen = order == Order::newest_first
                          ? std::ranges::max_element(ready_, {}, &RunSetup::number)
                          : ready_.begin() + static_cast<ptrdiff_t>(dice_.below(ready_.size()));
  std::shared_ptr<RunSetup> task = *chosen;
  ready_.erase(chosen);
  return task;
}

bool Scheduler::attempt(RunSetup& task) {
  running_ = &task;
  task.done = task.work.attempt();
  memory_.check_margins(task.work.name);
  running_ = nullptr;
  if (!task.done) return false;

  for (const auto& successor : task.successors) {
    if (--successor->unfinished_predecessors == 0) ready_.push_back(successor);
  }
  task = RunSetup{.done = true};  // Streams and events keep the task, but must not keep what its work holds.
  return true;
}

}  // namespace lockstep::standin
