#include "launch/supervise.hpp"

#include <algorithm>

#include "launch/elastic/host_pool.hpp"
#include "launch/mpirun.hpp"
#include "lockstep/core/text.hpp"
#include "lockstep/observe/handover.hpp"
#include "lockstep/system/machine.hpp"
#include "lockstep/system/say.hpp"

namespace lockstep {
namespace {

// Without --max-restarts, a job with a range of hosts is restarted until so many in a row have brought nothing.
constexpr int most_futile_restarts = 3;

bool ended_with(const Outcome& outcome, ExitCode code) { return outcome.exit_code == static_cast<int>(code); }

std::string shown_name(const Host& host) { return host.name == "localhost" ? host_name() : host.name; }

void add_once(std::vector<std::string>& names, const Host& host) {
  if (std::ranges::count(names, shown_name(host)) == 0) names.push_back(shown_name(host));
}

int most_ranks(const HostList& list) { return layout_of(list.hosts).ranks(); }

/// One job, from its first start to its last.
class Restarter {
 public:
  Restarter(const LaunchOptions& options, const SignalQueue& signals)
      : options_(options),
        signals_(signals),
        settings_(user_settings()),
        pool_(options, settings_, signals),
        output_(options, pool_.list().is_range ? most_ranks(pool_.list()) : pool_.list().full().ranks()) {
    handover_.full_ranks = pool_.list().full().ranks();
    if (most_ranks(pool_.list()) > 1) require_room_for_mpi();
  }

  Outcome run() {
    Outcome outcome = run_attempts();
    outcome.first_step = output_.first_step();
    outcome.saved_step = handover_.saved_step;
    return outcome;
  }

 private:
  Outcome run_attempts() {
    for (;;) {
      std::optional<JobLayout> chosen;
      try {
        chosen = pool_.choose();
      } catch (const Error& error) {
        return give_up({.exit_code = static_cast<int>(error.code()), .error = error.what()});
      }
      if (!chosen) return {.exit_code = static_cast<int>(ExitCode::preempted), .asked_to_stop = true};
      Outcome outcome = attempt(*chosen);
      const RunNews news = output_.take_news();
      if (has_failed_to_take_over(outcome, news)) {
        outcome.exit_code = static_cast<int>(ExitCode::rank_lost);
        return give_up(outcome);
      }
      take_in(news);
      if (has_refused_to_start(outcome, news) && pool_.drop_newcomers(layout_)) {
        if (outcome.error) say_warning(*outcome.error);
        continue;
      }
      // Any other failure would only happen again.
      if (!ended_with(outcome, ExitCode::rank_lost) || outcome.asked_to_stop || !has_restart_left()) {
        return give_up(outcome);
      }
      pool_.note_loss(layout_, outcome);
      if (const std::optional<std::string> reason = pool_.dead_end()) {
        outcome = give_up(outcome);
        say("", *reason);
        return outcome;
      }
      prepare_restart(outcome, news);
    }
  }

  Outcome attempt(const JobLayout& layout) {
    if (restarts_ > 0) note_new_hosts(layout);
    layout_ = layout;
    const Host& first = pool_.list().hosts.front();
    handover_.folder_host = layout.hosts.front().name == first.name ? "" : first.name;
    options_.handover = handover_.encode();
    return run_attempt(options_, layout, signals_, output_);
  }

  void note_new_hosts(const JobLayout& layout) {
    RestartEvent& restart = handover_.restarts.back();
    restart.hosts.clear();
    for (const Host& host : layout.hosts) add_once(restart.hosts, host);
    for (const Host& host : at_last_loss_) {
      if (std::ranges::count(layout.hosts, host.name, &Host::name) == 0) add_once(restart.lost_hosts, host);
    }
    if (layout.hosts.size() < at_last_loss_.size()) futile_restarts_ = 0;
  }

  // Rank 0 has said that it cannot have the run folder. What ends the job is still the loss of the first host.
  bool has_failed_to_take_over(const Outcome& outcome, const RunNews& news) const {
    return !handover_.folder_host.empty() && !news.holder &&
           (ended_with(outcome, ExitCode::storage) ||
            (handover_.has_folder && ended_with(outcome, ExitCode::bad_input)));
  }

  static bool has_refused_to_start(const Outcome& outcome, const RunNews& news) {
    return ended_with(outcome, ExitCode::bad_input) && !news.holder && !outcome.asked_to_stop;
  }

  void take_in(const RunNews& news) {
    if (news.holder) {
      handover_.has_folder = true;
      pool_.note_start(layout_);
      pool_.move_to_front(layout_.hosts.front().name);
    }
    // Without that news, rank 0 may have signed the lock and been lost before it could say so. Only a host that has
    // never had the folder must still find the old signature.
    if (news.holder || handover_.folder_host.empty()) handover_.holder = news.holder.value_or("");
    handover_.saved_step = news.saved_step.value_or(handover_.saved_step);
    if (handover_.saved_step > furthest_save_) futile_restarts_ = 0;
    furthest_save_ = std::max(furthest_save_, handover_.saved_step);
    if (news.logged_restarts) handover_.restarts.clear();
  }

  bool has_restart_left() const {
    if (options_.max_restarts) return restarts_ < *options_.max_restarts;
    return pool_.list().is_range && futile_restarts_ < most_futile_restarts;
  }

  void prepare_restart(const Outcome& outcome, const RunNews& news) {
    at_last_loss_ = layout_.hosts;
    ++restarts_;
    ++futile_restarts_;
    if (output_.run()) output_.run()->aim_restart(options_.command);
    // Until the first step, the old run may not have been moved aside yet, and the new one has nothing to lose.
    if (outcome.step > 0 || handover_.saved_step > 0) std::erase(options_.command, "--fresh");

    const char* otherwise =
        outcome.faulty.empty() ? "a rank was lost." : "the audit found a device that computes wrongly.";
    RestartEvent& restart = handover_.restarts.emplace_back(
        RestartEvent{.lost_after_step = news.last_step.value_or(std::max(outcome.step - 1, handover_.saved_step)),
                     .time = std::chrono::duration<double>(outcome.noticed.time_since_epoch()).count(),
                     .reason = outcome.error.value_or(otherwise).substr(0, longest_reason)});
    for (const auto* ranks : {&outcome.lost, &outcome.faulty}) {
      for (const int rank : *ranks) add_once(restart.lost_hosts, layout_.host_of(rank));
    }
    if (outcome.error) output_.note(fmt::format("error: {}\n", printable(*outcome.error)));
    say_warning(
        fmt::format("{}\n  Restarting the job{}.", outcome.error.value_or(otherwise),
                    options_.max_restarts ? fmt::format(" ({} of {})", restarts_, *options_.max_restarts) : ""));
    if (handover_.restarts.size() > most_unlogged) handover_.restarts.erase(handover_.restarts.begin());
  }

  Outcome give_up(const Outcome& outcome) {
    if (!outcome.error) return outcome;
    output_.note(fmt::format("error: {}\n", printable(*outcome.error)));
    say_error(*outcome.error);
    if (output_.run()) output_.run()->report_failure(*outcome.error);
    return outcome;
  }

  // The handover must fit into a variable, which holds 128 KiB.
  static constexpr size_t longest_reason = 1000;
  static constexpr size_t most_unlogged = 8;

  LaunchOptions options_;
  const SignalQueue& signals_;
  MpiSettings settings_;
  HostPool pool_;
  RankOutput output_;
  Handover handover_;
  JobLayout layout_;  ///< Of the last start.
  std::vector<Host> at_last_loss_;
  int restarts_ = 0;
  int futile_restarts_ = 0;  ///< Since the last that reached a new checkpoint, or left out another host.
  int64_t furthest_save_ = 0;
};

}  // namespace

Outcome supervise(const LaunchOptions& options, const SignalQueue& signals) {
  return Restarter(options, signals).run();
}

}  // namespace lockstep
