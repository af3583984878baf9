#include "launch/attempt.hpp"

#include <array>
#include <csignal>
#include <cstdlib>

#include "launch/mpirun.hpp"
#include "lockstep/system/clock.hpp"
#include "lockstep/system/interrupts.hpp"
#include "lockstep/system/say.hpp"
#include "lockstep/watchdog/monitor.hpp"

namespace lockstep {
namespace {

constexpr int killed_by(int signal) { return 128 + signal; }

class ScratchFolder {
 public:
  ScratchFolder() {
    const char* base = std::getenv("TMPDIR");
    std::string pattern = std::filesystem::path(base != nullptr && *base != '\0' ? base : "/tmp") / "lockstep-XXXXXX";
    if (::mkdtemp(pattern.data()) == nullptr) checked(-1, "make the temporary folder " + pattern);
    path_ = pattern;
  }
  ScratchFolder(const ScratchFolder&) = delete;
  ScratchFolder& operator=(const ScratchFolder&) = delete;
  ~ScratchFolder() {
    std::error_code ignored;
    std::filesystem::remove_all(path_, ignored);
  }

  const std::filesystem::path& path() const { return path_; }

 private:
  std::filesystem::path path_;
};

// One of mpirun's two streams.
class Relay {
 public:
  Relay(const Descriptor& pipe, TagSplitter::Receiver receiver)
      : pipe_(pipe.number()), splitter_(std::move(receiver)) {}

  /// -1 once the stream has ended.
  int descriptor() const { return pipe_; }

  /// Returns whether there was any text.
  bool pass_on() {
    std::array<char, 1 << 16> text{};
    const ssize_t count = pipe_ < 0 ? 0 : ::read(pipe_, text.data(), text.size());
    if (count == 0) pipe_ = -1;
    if (count > 0) {
      splitter_.feed({text.data(), static_cast<size_t>(count)});
    } else {
      splitter_.flush();  // The pipe is empty, so mpirun is not in the middle of a tag.
    }
    return count > 0;
  }

 private:
  int pipe_;
  TagSplitter splitter_;
};

Variables environment_for(const RankOutput& output) {
  Variables environment = output.variables();
  environment.merge(current_environment());
  return environment;
}

class Attempt {
 public:
  Attempt(const LaunchOptions& options, const JobLayout& layout, const SignalQueue& signals, RankOutput& output)
      : ranks_(layout.ranks()),
        signals_(signals),
        shown_(output),
        monitor_(start_monitor({.ranks = ranks_,
                                .several_hosts = !layout.is_local,
                                .interface = options.interface,
                                .start_timeout_s = options.start_timeout_s})),
        mpirun_(mpirun_command(options, {.layout = layout,
                                         .monitor_address = monitor_->address(),
                                         .scratch = scratch_.path(),
                                         .environment = environment_for(output)})),
        output_(mpirun_.output(), receiver(output, &RankOutput::write_output)),
        errors_(mpirun_.errors(), receiver(output, &RankOutput::write_error)) {}

  Outcome run() {
    attend_while([&] { return !monitor_->state().verdict; });
    if (monitor_->state().verdict) wind_up();
    // Before the kill, whose victims are not the cause of anything.
    const JobState state = monitor_->finish();
    mpirun_.kill_all();
    while (output_.pass_on() || errors_.pass_on()) {
    }
    shown_.finish();

    Outcome outcome = conclude(state);
    outcome.asked_to_stop = asked_to_stop_;
    outcome.began_training = state.step > 0;
    return outcome;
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

  // Also ends when mpirun does, or the user's patience.
  template <typename Condition>
  void attend_while(const Condition& holds) {
    while (!mpirun_.exit_code() && !out_of_patience_ && holds()) {
      wait_for_input(std::array{signals_.descriptor(), output_.descriptor(), errors_.descriptor()}, 0.05);
      output_.pass_on();
      errors_.pass_on();
      shown_.tick();
      while (const std::optional<int> signal = signals_.next()) act_on(*signal);
      if (!asked_to_stop_ && mpirun_.holds_sigterm()) act_on(SIGTERM);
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

  // The ranks that still answer get time to release their devices, and mpirun to pass on their last words.
  void wind_up() {
    const Stopwatch since_verdict;
    attend_while([&] { return monitor_->state().answering > 0 && since_verdict.seconds() < 3; });
    const Stopwatch since_leaving;
    attend_while([&] { return since_leaving.seconds() < 0.2; });
  }

  Outcome conclude(const JobState& state) {
    if (out_of_patience_) return {.exit_code = killed_by(SIGINT)};
    const std::string complaints = mpirun_complaints(mpirun_said_);
    const auto failure = [&](ExitCode code, const std::string& message, bool with_complaints) -> Outcome {
      return {.exit_code = static_cast<int>(code),
              .error = with_complaints && !complaints.empty() ? message + "\n  mpirun said:" + complaints : message};
    };
    const int code = mpirun_.exit_code().value_or(killed_by(SIGKILL));
    // A rank that refuses to join says why, and mpirun then kills those that have.
    if (code == static_cast<int>(ExitCode::bad_input) && state.arrived < ranks_) return {.exit_code = code};
    if (state.verdict) {
      return failure(state.verdict->code(), state.verdict->what(),
                     state.verdict->code() == ExitCode::rank_lost && state.step == 0);
    }

    // mpirun's own failures come out as 1 too, but then no rank has arrived.
    const bool is_locksteps = code == static_cast<int>(ExitCode::preempted) ||
                              (code <= static_cast<int>(ExitCode::storage) && (code != 1 || state.arrived > 0));
    if (is_locksteps) return {.exit_code = code};
    if (state.arrived == 0 && code != killed_by(SIGKILL) && code != killed_by(SIGTERM)) {
      return failure(ExitCode::bad_input, fmt::format("the job did not start: mpirun ended with code {}.", code), true);
    }
    return failure(ExitCode::rank_lost,
                   fmt::format("mpirun ended with code {}, when {} of {} ranks had arrived: it or a rank was killed.",
                               code, state.arrived, ranks_),
                   true);
  }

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
