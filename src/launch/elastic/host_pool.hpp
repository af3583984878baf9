#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "launch/attempt.hpp"
#include "launch/elastic/host_check.hpp"

namespace lockstep {

/// Chooses the hosts for each start of a job, by who answers and by what has become of them so far.
class HostPool {
 public:
  /// `settings` and `signals` must outlive it.
  HostPool(const LaunchOptions& options, const MpiSettings& settings, const SignalQueue& signals);

  const HostList& list() const { return list_; }

  /// None if a signal stops the job meanwhile. Fails with `ExitCode::rank_lost` if too few answer in time.
  std::optional<JobLayout> choose();

  void note_loss(const JobLayout& layout, const Outcome& outcome);
  /// The job has got through its start-up on these hosts.
  void note_start(const JobLayout& layout);
  /// The job has refused to start. Leaves out the hosts that it did not have when it last ran, which may lack its data.
  /// Returns false if there are none, or it cannot do without them.
  bool drop_newcomers(const JobLayout& layout);
  /// Why no restart can succeed: too many hosts compute wrongly.
  std::optional<std::string> dead_end() const;
  /// The run folder is now on that host, which should therefore keep rank 0.
  void move_to_front(const std::string& name);

 private:
  using Replies = std::vector<HostCheck::Reply>;

  struct Record {
    bool is_faulty = false;
    bool is_unfit = false;   ///< The job did not start with it.
    bool is_proven = false;  ///< It had a part in the last start that succeeded.
    bool is_blamed = false;  ///< For the last loss.
    bool was_silent = false;
    int relapses = 0;  ///< How often it was lost, and answered all the same.
  };

  std::vector<Host> sound_hosts() const;
  int relapses_of(const Host& host) const;
  bool is_given_up(const Host& host, const HostCheck::Reply& reply, const Replies& replies) const;
  /// Places in `hosts`. None while a host that would be taken may still answer.
  std::optional<std::vector<size_t>> pick(const std::vector<Host>& hosts, const Replies& replies) const;
  JobLayout settle(const std::vector<Host>& hosts, const Replies& replies, const std::vector<size_t>& picked);
  JobLayout layout_on(std::vector<Host> hosts) const;

  HostList list_;
  std::string executable_;
  std::string interface_;
  const MpiSettings& settings_;
  const SignalQueue& signals_;
  double join_timeout_s_;
  std::map<std::string, Record> records_;
  bool has_started_ = false;
};

}  // namespace lockstep
