#pragma once

#include <optional>

#include "comm/host_group.hpp"
#include "comm/launcher_environment.hpp"
#include "comm/mpi.hpp"
#include "lockstep/comm/join.hpp"
#include "lockstep/watchdog/watchdog.hpp"

namespace lockstep {

/// The `World` of a real job: MPI carries its collectives, unless there is only one rank, and a `Watchdog` guards it.
class JobWorld final : public World {
 public:
  JobWorld(const LauncherEnvironment& launched, const WorldOptions& options);
  ~JobWorld() override;

  int rank() const override { return is_regrouped_ ? survivor_rank_ : rank_; }
  const std::vector<Member>& members() const override { return is_regrouped_ ? survivors_ : members_; }

  void broadcast(std::span<std::byte> bytes, std::string_view purpose) override;
  std::vector<std::string> all_gather(std::string_view mine, std::string_view purpose) override;

  void advance(std::string_view activity) override;
  void set_waiting(std::string_view what) override;
  std::string activity() const override;
  void set_step(int64_t step) override;
  void set_reassurance(std::string_view sentence) override;
  void mark_faulty() override;
  std::shared_ptr<void> on_abort(std::function<void(const Error&)> release) override;
  bool stop_requested() const override;
  [[noreturn]] void abort(const Error& error) override { watchdog_.abort(error); }

  std::unique_ptr<Survival> outlive_other_hosts() override;
  bool has_lost_peers() const override { return peers_lost(); }
  void check_peers() override;
  void report_broken_link(const Error& error) override { watchdog_.report_broken_link(error); }

  bool has_several_hosts() const { return host_count() > 1; }
  /// How long a wait may spin before it sleeps: not at all when another rank needs the core.
  double spin_s() const { return spin_s_; }
  /// Collective, for several ranks: those that pass the same `label`.
  MpiGroup split(int label, std::string_view purpose);
  /// Any thread may call this: the rank advances, though it may go on waiting.
  void note_progress();

  const std::atomic<bool>& peers_lost() const { return watchdog_.peers_lost(); }
  /// Runs `talk`, which uses MPI, and returns false if a lost host cut it short. Any thread may call this.
  template <typename Talk>
  bool reaches_peers(const Talk& talk) {
    try {
      talk();
      return true;
    } catch (const Error& error) {
      if (error.code() != ExitCode::rank_lost) throw;
      if (!has_lost_peers()) report_broken_link(error);
      return false;
    }
  }
  /// Collective within a host while there is a `Survival`. Without one, it returns `mine`.
  bool on_any_rank_of_host(bool mine) { return outlives_peers_ ? host_->any(mine) : mine; }

 private:
  class HostSurvival;

  /// Some of a host's ranks could finish a collective that a loss cuts short for the others. All throw then, since
  /// they must stay in step to save.
  template <typename Talk>
  void with_everyone(const Talk& talk) {
    if (on_any_rank_of_host(!reaches_peers(talk))) throw PeerLost();
  }
  std::vector<std::string> gather_through_mpi(std::string_view mine, std::string_view purpose);
  void set_busy(bool busy) override;
  void start_mpi(const LauncherEnvironment& launched);
  void start_own_monitors(double timeout_s);
  /// Checks that all ranks are entering the same collective, and returns the `bytes` that each brings to it.
  std::vector<size_t> meet(std::string_view purpose, size_t bytes);

  int rank_;
  std::vector<Member> members_;
  double spin_s_ = 0;
  Watchdog watchdog_;
  std::shared_ptr<void> daemon_guard_;
  std::optional<MpiSession> session_;
  std::optional<MpiGroup> everyone_;

  // Only in a job on several hosts.
  std::jthread mpi_mover_;
  std::optional<HostGroup> host_;
  bool outlives_peers_ = false;
  std::atomic<bool> is_regrouped_ = false;
  int survivor_rank_ = 0;
  std::vector<Member> survivors_;
};

}  // namespace lockstep
