#include "launch/attempt.hpp"

#include <algorithm>
#include <array>
#include <csignal>

#include "launch/attempt/relay.hpp"
#include "launch/attempt/scratch_folder.hpp"
#include "launch/elastic/host_check.hpp"
#include "launch/mpirun.hpp"
#include "lockstep/system/clock.hpp"
#include "lockstep/system/interrupts.hpp"
#include "lockstep/system/say.hpp"
#include "lockstep/watchdog/monitor.hpp"

namespace lockstep {
namespace {

Variables environment_for(const RankOutput& output) {
  Variables environment = output.variables();
  environment.merge(current_environment());
  return environment;
}

class Attempt {
 public:
  Attempt(const LaunchOptions& options, const JobLayout& layout, const SignalQueue& signals, RankOutput& output)
      : executable_(options.command.front()),
        layout_(layout),
        ranks_(layout.ranks()),
        signals_(signals),
        shown_(output),
        monitor_(start_monitor({.ranks = ranks_,
                                .several_hosts = !layout.is_local,
                                .interface = layout.interface,
                                .start_timeout_s = options.start_timeout_s})),
        mpirun_(mpirun_command(options, {.layout = layout,
                                         .monitor_address = monitor_->address(),
                                         .scratch = scratch_.path(),
                                         .environment = environment_for(output)})),
        output_(mpirun_.output(), receiver(output, &RankOutput::write_output)),
        errors_(mpirun_.errors(), receiver(output, &RankOutput::write_error)) {}

  Outcome run() {
    if (std::optional<Outcome> loss = layout_.is_elastic ? loss_while_starting() : std::nullopt) return *loss;
    attend_while([&] { return is_running() && !monitor_->state().verdict; });
    await_survivors();
    if (monitor_->state().verdict) wind_up();
    // Before the kill, whose victims are not the cause of anything.
    const JobState state = monitor_->finish();
    mpirun_.kill_all();
    while (output_.pass_on() || errors_.pass_on()) {
    }
    shown_.finish();

    return conclude({.state = state,
                     .ranks = ranks_,
                     .mpirun_code = mpirun_.exit_code(),
                     .mpirun_said = mpirun_said_,
                     .asked_to_stop = asked_to_stop_,
                     .out_of_patience = out_of_patience_});
  }

 private:
  TagSplitter::Receiver receiver(RankOutput& output, void (RankOutput::*write)(int, std::string_view)) {
    return [this, &output, write](std::optional<int> rank, std::string_view text) {
      constexpr size_t most_kept = 1 << 14;
      if (rank) {
        (output.*write)(*rank, text);
      } else if (mpirun_said_.size() < most_kept) {
        mpirun_said_ += text;
      }
    };
  }

  bool is_running() { return !mpirun_.exit_code(); }

  // Also ends with the user's patience.
  template <typename Condition>
  void attend_while(const Condition& holds) {
    while (!out_of_patience_ && holds()) {
      wait_for_input(std::array{signals_.descriptor(), output_.descriptor(), errors_.descriptor()}, 0.05);
      output_.pass_on();
      errors_.pass_on();
      shown_.tick();
      while (const std::optional<int> signal = signals_.next()) act_on(*signal);
      if (!asked_to_stop_ && mpirun_.holds_stop_signal()) act_on(SIGTERM);
    }
  }

  void act_on(int signal) {
    if (signal == SIGCHLD || signal == SIGPIPE) return;
    if (signal == SIGTSTP) {
      mpirun_.signal_child(SIGTSTP);
      std::raise(SIGSTOP);
      mpirun_.signal_child(SIGCONT);
      return;
    }
    // Not through mpirun, which would kill the ranks a second later, whether they have saved or not.
    monitor_->request_stop();
    asked_to_stop_ = true;
    if (signal != SIGINT) return;
    const Interrupts::Kind kind = interrupts_.note();
    if (kind == Interrupts::Kind::first) say("", "Saving and stopping. Press Ctrl-C again to end at once.");
    if (kind == Interrupts::Kind::second) out_of_patience_ = true;
  }

  // The watchdog knows only of ranks. Before the first arrives, a lost host makes mpirun fail, or hang.
  std::optional<Outcome> loss_while_starting() {
    constexpr double usual_start_s = 5;
    const auto is_starting = [&] {
      const JobState state = monitor_->state();
      return state.arrived == 0 && !state.verdict && !asked_to_stop_;
    };
    const Stopwatch waited;
    attend_while([&] { return is_starting() && is_running() && waited.seconds() < usual_start_s; });
    if (!is_starting()) return std::nullopt;

    HostCheck check(layout_.hosts, executable_, layout_.interface, user_settings());
    const auto is_pending = [](const HostCheck::Reply& reply) {
      return !reply.has_answered && reply.failures < 2 && reply.seconds < HostCheck::usual_patience_s;
    };
    attend_while([&] { return is_starting() && std::ranges::any_of(check.poll(), is_pending); });
    const std::vector<HostCheck::Reply>& replies = check.poll();
    Outcome loss{.exit_code = static_cast<int>(ExitCode::rank_lost),
                 .error = "a host was lost while the job started." + check.list_silent(),
                 .noticed = std::chrono::system_clock::now()};
    for (int rank = 0; rank < ranks_; ++rank) {
      if (!replies.at(&layout_.host_of(rank) - layout_.hosts.data()).has_answered) loss.lost.push_back(rank);
    }
    return is_starting() && !loss.lost.empty() ? std::optional(loss) : std::nullopt;
  }

  // They can outlive mpirun. If it ended first, their daemons tell them within seconds.
  void await_survivors() {
    const Stopwatch waited;
    attend_while([&] {
      const JobState state = monitor_->state();
      return state.first_host_can_save && (state.verdict || waited.seconds() < 5);
    });
  }

  // The ranks that still answer get time to release their devices, and mpirun to pass on their last words.
  void wind_up() {
    const Stopwatch since_verdict;
    attend_while([&] { return is_running() && monitor_->state().answering > 0 && since_verdict.seconds() < 3; });
    const Stopwatch since_leaving;
    attend_while([&] { return is_running() && since_leaving.seconds() < 0.2; });
  }

  std::string executable_;
  const JobLayout& layout_;
  int ranks_;
  const SignalQueue& signals_;
  RankOutput& shown_;
  ScratchFolder scratch_;
  std::unique_ptr<Monitor> monitor_;
  ProcessTree mpirun_;
  Relay output_;
  Relay errors_;
  std::string mpirun_said_;
  bool asked_to_stop_ = false;
  Interrupts interrupts_;
  bool out_of_patience_ = false;
};

}  // namespace

Outcome run_attempt(const LaunchOptions& options, const JobLayout& layout, const SignalQueue& signals,
                    RankOutput& output) {
  return Attempt(options, layout, signals, output).run();
}

}  // namespace lockstep
