#pragma once

#include <array>
#include <optional>
#include <string_view>
#include <thread>

#include "comm/job_world.hpp"
#include "comm/mpi_all_reduce.hpp"
#include "comm/scoreboard.hpp"

namespace lockstep {

/// One all-reduce or reduce-scatter, as a rank sees it.
struct ReduceTask {
  std::span<std::byte* const> buffers;  ///< Those of its team, in rank order.
  Slice slice;
  DType dtype = DType::f32;
  std::string_view name;
  bool may_narrow = true;
  std::optional<Slice> shard;  ///< For a reduce-scatter: the only sums that this rank wants.
  std::chrono::steady_clock::time_point finish;
};

/// The ranks that map each other's buffers: those of a host or, without shared memory, one alone.
struct Team {
  int index = 0;  ///< This rank's.
  int size = 1;
  std::byte* scoreboard = nullptr;
  bool is_whole_job = true;
  /// So many of each team's first ranks talk to the other teams: as many as the smallest team has.
  int lanes = 1;
  std::optional<MpiAllReduce> between_teams;  ///< Among the ranks of this one's lane, if it has one.
};

/// Takes reductions through their stages, in the order in which they were started.
///
/// A team that is the whole job has one stage: each rank sums a part into all buffers, or its shard into its own. That
/// is work for the core that computes, so it is done within `start` if the others are ready, and else within `join`.
///
/// Several teams have three: a reduce-scatter among the team's lanes, an all-reduce of each lane's part with the other
/// teams, and a copy of the sums to the ranks that want them. The parts follow the lanes and not the shards, since
/// hosts with unequal counts of ranks cut their shards differently. These stages mostly wait for the network, so they
/// run on a thread, beside the backward pass.
class Reducer {
 public:
  Reducer(JobWorld& world, Team team);

  /// Waits for nobody, unless hundreds of reductions are under way.
  void start(const ReduceTask& next);
  void join();
  /// The same, where the names of the tasks may be gone.
  void drain();
  /// After `join`: whether a lost host has ended any reduction early. The whole team gets the same answer.
  bool was_cut_short() const;
  /// After `join`: waits until the whole team has come here.
  void barrier(std::string_view name);
  /// Of the newest task whose name lies at this address, if it is still remembered.
  std::optional<std::chrono::steady_clock::time_point> finish_of(const char* name) const;

 private:
  void wait_for_oldest(std::string_view name);
  uint64_t stages() const { return team_.is_whole_job ? 1 : 3; }
  bool can_run_stage() const;
  void run_stage();
  void sum_within_job(const ReduceTask& task) const;
  int lanes_of(const ReduceTask& task) const;
  void sum_into_lanes(const ReduceTask& task) const;
  void sum_between_teams(const ReduceTask& task);
  void copy_from_lanes(const ReduceTask& task) const;
  void run_ready_stages();
  void run_in_background(const std::stop_token& token);
  ReduceTask& task(uint64_t number) { return tasks_[number % tasks_.size()]; }

  JobWorld& world_;
  Team team_;
  Scoreboard scoreboard_;
  Scoreboard::Row& mine_;
  std::array<ReduceTask, 512> tasks_;
  uint64_t joined_ = 0;
  std::jthread thread_;
};

}  // namespace lockstep
