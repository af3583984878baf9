// The part of `JobWorld` that lets the first host's ranks go on alone, for long enough to save.

#include <algorithm>
#include <iterator>

#include "comm/job_world.hpp"
#include "lockstep/system/mpi_daemon.hpp"

namespace lockstep {

class JobWorld::HostSurvival final : public Survival {
 public:
  explicit HostSurvival(JobWorld& world) : world_(world) {
    set_mpi_quiet(true);
    set_outlives_peers(true);
  }
  HostSurvival(const HostSurvival&) = delete;
  HostSurvival& operator=(const HostSurvival&) = delete;
  ~HostSurvival() override {
    set_outlives_peers(false);
    set_mpi_quiet(false);
  }

  void regroup(int64_t step, uint64_t hash) override {
    world_.watchdog_.testify({.step = step, .hash = hash});
    const std::vector<Member>& members = world_.members_;
    if (members[world_.rank_].host_index != 0) end();

    world_.survivor_rank_ = world_.host_rank();
    std::ranges::copy_if(members, std::back_inserter(world_.survivors_),
                         [](const Member& member) { return member.host_index == 0; });
    world_.is_regrouped_ = true;
    const std::optional<int> other = world_.watchdog_.await_dissenter();
    world_.together("comparing the survivors' weights", [&] {
      if (other) fail(ExitCode::rank_lost, "rank {} ({}) has other weights than rank 0.", *other, members[*other].host);
    });
  }

  // With the daemon still held, since the other hosts' ranks stay until the first host is done.
  [[noreturn]] void end() override {
    // Rank 0 alone ends a save, so that the monitor has heard its last word on the checkpoint.
    if (!world_.is_regrouped_ || world_.is_leader()) set_outlives_peers(false);
    Watchdog::await_end();
  }

 private:
  void set_outlives_peers(bool outlives) {
    world_.outlives_peers_ = outlives;
    world_.watchdog_.set_outlives_peers(outlives);
  }

  JobWorld& world_;
  DaemonHold hold_;
};

std::unique_ptr<Survival> JobWorld::outlive_other_hosts() {
  return host_ ? std::make_unique<HostSurvival>(*this) : nullptr;
}

void JobWorld::check_peers() {
  if (!outlives_peers_) return;
  const Waiting waiting(*this, "the start of the step");
  if (on_any_rank_of_host(has_lost_peers())) throw PeerLost();
}

}  // namespace lockstep
