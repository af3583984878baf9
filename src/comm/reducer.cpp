#include "comm/reducer.hpp"

#include <algorithm>
#include <cstring>

namespace lockstep {

Reducer::Reducer(JobWorld& world, Team team)
    : world_(world),
      team_(std::move(team)),
      scoreboard_(team_.scoreboard, team_.size),
      mine_(scoreboard_.row(team_.index)) {
  if (!team_.is_whole_job) thread_ = std::jthread([this](const std::stop_token& token) { run_in_background(token); });
}

void Reducer::start(const ReduceTask& next) {
  if (mine_.started - joined_ == tasks_.size()) join();
  task(mine_.started) = next;
  ++mine_.started;
  scoreboard_.ring();
  if (team_.is_whole_job) run_ready_stages();
}

void Reducer::join() {
  while (joined_ < mine_.started) wait_for_oldest(task(joined_).name);
}

void Reducer::drain() {
  while (joined_ < mine_.started) wait_for_oldest("the reductions of a step that was cut short");
}

void Reducer::wait_for_oldest(std::string_view name) {
  const Waiting waiting(world_, name);
  scoreboard_.wait_until(world_.spin_s(), [&] {
    if (team_.is_whole_job) run_ready_stages();
    return scoreboard_.least(&Scoreboard::Row::finished) >= (joined_ + 1) * stages();
  });
  ++joined_;
}

bool Reducer::was_cut_short() const {
  for (int member = 0; member < team_.size; ++member) {
    // A faster member may already be in a later one.
    const uint64_t first = scoreboard_.row(member).cut_short;
    if (first > 0 && first <= joined_) return true;
  }
  return false;
}

void Reducer::barrier(std::string_view name) {
  const Waiting waiting(world_, name);
  const uint64_t reached = ++mine_.barriers;
  scoreboard_.ring();
  scoreboard_.wait_until(world_.spin_s(), [&] { return scoreboard_.least(&Scoreboard::Row::barriers) >= reached; });
}

std::optional<std::chrono::steady_clock::time_point> Reducer::finish_of(const char* name) const {
  for (uint64_t back = 1; back <= std::min<uint64_t>(joined_, tasks_.size()); ++back) {
    const ReduceTask& done = tasks_[(joined_ - back) % tasks_.size()];
    if (done.name.data() == name) return done.finish;
  }
  return std::nullopt;
}

bool Reducer::can_run_stage() const {
  const uint64_t finished = mine_.finished;
  if (finished % stages() == 0) return scoreboard_.least(&Scoreboard::Row::started) > finished / stages();
  return scoreboard_.least(&Scoreboard::Row::finished) >= finished;
}

void Reducer::run_stage() {
  ReduceTask& current = task(mine_.finished / stages());
  const uint64_t stage = mine_.finished % stages();
  if (team_.is_whole_job) {
    sum_within_job(current);
  } else if (stage == 0) {
    sum_into_lanes(current);
  } else if (stage == 1) {
    sum_between_teams(current);
  } else {
    copy_from_lanes(current);
  }
  current.finish = std::chrono::steady_clock::now();
  ++mine_.finished;
  scoreboard_.ring();
}

void Reducer::sum_within_job(const ReduceTask& task) const {
  if (task.shard) {
    add_up(task.buffers, task.buffers.subspan(team_.index, 1), *task.shard, task.dtype);
  } else {
    add_up(task.buffers, task.buffers, part_of(task.slice, team_.index, team_.size), task.dtype);
  }
}

int Reducer::lanes_of(const ReduceTask& task) const {
  constexpr size_t least_bytes = size_t{1} << 16;  // Less is not worth a message of its own.
  return static_cast<int>(std::clamp<size_t>(task.slice.bytes / least_bytes, 1, team_.lanes));
}

void Reducer::sum_into_lanes(const ReduceTask& task) const {
  if (team_.size == 1) return;
  const Slice mine = part_of(task.slice, team_.index, team_.size);
  for (int lane = 0, lanes = lanes_of(task); lane < lanes; ++lane) {
    add_up(task.buffers, task.buffers.subspan(lane, 1), overlap(mine, part_of(task.slice, lane, lanes)), task.dtype);
  }
}

void Reducer::sum_between_teams(const ReduceTask& task) {
  if (!team_.between_teams || team_.index >= lanes_of(task)) return;
  const Slice part = part_of(task.slice, team_.index, lanes_of(task));
  const auto sum = [&] {
    team_.between_teams->all_reduce({task.buffers[team_.index] + part.offset, part.bytes}, task.dtype, task.may_narrow);
  };
  if (mine_.cut_short == 0 && !world_.reaches_peers(sum)) mine_.cut_short = (mine_.finished / stages()) + 1;
}

void Reducer::copy_from_lanes(const ReduceTask& task) const {
  for (int lane = 0, lanes = lanes_of(task); lane < lanes; ++lane) {
    const Slice wanted = overlap(task.shard.value_or(task.slice), part_of(task.slice, lane, lanes));
    if (lane == team_.index || wanted.bytes == 0) continue;
    std::memcpy(task.buffers[team_.index] + wanted.offset, task.buffers[lane] + wanted.offset, wanted.bytes);
  }
}

void Reducer::run_ready_stages() {
  while (can_run_stage()) run_stage();
}

void Reducer::run_in_background(const std::stop_token& token) {
  const std::stop_callback on_stop(token, [this] { scoreboard_.ring(); });
  try {
    // It never spins: the core is busy with the backward pass.
    scoreboard_.wait_until(0, [&] {
      run_ready_stages();
      return token.stop_requested();
    });
  } catch (const Error& error) {
    world_.abort(error);
  }
}

}  // namespace lockstep
