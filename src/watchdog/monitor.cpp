#include "lockstep/watchdog/monitor.hpp"

#include <cstring>
#include <mutex>
#include <thread>

#include "lockstep/system/clock.hpp"
#include "lockstep/system/say.hpp"
#include "lockstep/watchdog/channel.hpp"
#include "lockstep/watchdog/effort.hpp"
#include "lockstep/watchdog/roll_call.hpp"
#include "lockstep/watchdog/survivors.hpp"

namespace lockstep {
namespace {

struct Connection {
  Channel channel;
  std::optional<int> rank;                      // Known from its `Hello`.
  std::unique_ptr<SharedMemory> shared_status;  // Only for a rank on this host.
};

std::unique_ptr<SharedMemory> attach_if_near(const SharedMemory::Handle& handle) {
  try {
    return std::make_unique<SharedMemory>(SharedMemory::attach(handle));
  } catch (const Error&) {
    return nullptr;
  }
}

class MonitorThread final : public Monitor {
 public:
  explicit MonitorThread(const MonitorOptions& options)
      : own_rank_(options.rank),
        timeout_s_(options.start_timeout_s),
        acceptor_(options.several_hosts, options.interface),
        roll_(options.ranks),
        thread_([this](const std::stop_token& token) { run(token); }) {}

  std::string address() const override { return acceptor_.address(); }
  double cpu_seconds() override { return thread_cpu_seconds(thread_.native_handle()); }

  void request_stop() override {
    const std::scoped_lock lock(mutex_);
    order_.stop = true;
    tell_all();
  }

  JobState state() const override {
    const std::scoped_lock lock(mutex_);
    JobState state{.verdict = verdict(),
                   .noticed = noticed_,
                   .first_host_can_save = cause_ ? order_.saves_first : first_host_can_save(roll_, {}, timeout_s_),
                   .lost = lost_};
    for (const Attendance& rank : roll_) {
      if (rank.status.faulty) state.faulty.push_back(static_cast<int>(&rank - roll_.data()));
      state.step = std::max(state.step, rank.status.step);
      state.arrived += rank.presence != Presence::absent ? 1 : 0;
      state.answering += answers(rank) ? 1 : 0;
    }
    return state;
  }

  JobState finish() override {
    thread_ = {};
    serve();
    return state();
  }

 private:
  double warn_after_s() const { return std::min(timeout_s_ / 2, 60.0); }
  bool answers(const Attendance& rank) const {
    return rank.presence == Presence::present && rank.silent_s < warn_after_s() / 2;
  }
  bool may_speak() const {
    const auto lower = std::span(roll_).first(own_rank_.value_or(0));
    return !ending_ && std::ranges::all_of(lower, [&](const Attendance& rank) {
      return rank.presence == Presence::dead || (rank.presence == Presence::present && !answers(rank));
    });
  }

  void run(const std::stop_token& token) {
    const std::stop_callback on_stop(token, [this] { wakeup_.ring(); });
    while (!token.stop_requested()) {
      std::vector<int> descriptors = acceptor_.descriptors();
      descriptors.push_back(wakeup_.descriptor());
      for (const Connection& connection : connections_) descriptors.push_back(connection.channel.descriptor());
      wait_for_input(descriptors, seconds_between_beats(timeout_s_));
      serve();
      // Lets the heartbeats of a large job gather, since each round looks at every connection.
      if (roll_.size() > 64) sleep_seconds(0.05);
    }
  }

  void serve() {
    const std::scoped_lock lock(mutex_);
    const double passed_s = clock_.lap(2 * seconds_between_beats(timeout_s_));
    for (Attendance& rank : roll_) {
      rank.silent_s += passed_s;
      rank.idle_s += passed_s;
    }
    if (stopping_s_) *stopping_s_ += passed_s;
    for (Channel& channel : acceptor_.admit()) connections_.push_back({.channel = std::move(channel)});
    for (Connection& connection : connections_) hear(connection);
    std::erase_if(connections_, [](const Connection& connection) { return !connection.channel.is_open(); });
    if (may_speak()) judge();
    if (order_.saves_first) oversee_save();
  }

  void hear(Connection& connection) {
    while (const std::optional<std::string> message = connection.channel.receive()) {
      if (connection.rank) {
        take_heartbeat(roll_[*connection.rank], *message);
      } else {
        take_hello(connection, *message);
      }
      tell(connection);
    }
    if (!connection.rank) return;
    Attendance& rank = roll_[*connection.rank];
    if (rank.presence == Presence::left) connection.channel.close();
    if (rank.presence == Presence::present && !connection.channel.is_open()) {
      rank.presence = rank.status.finished ? Presence::left : Presence::dead;
    }
    // The last heartbeat is a moment older than the stop. A rank that stands still does not write while this reads.
    if (connection.shared_status && !answers(rank)) {
      std::memcpy(&rank.status, connection.shared_status->data(), sizeof rank.status);
    }
  }

  void take_hello(Connection& connection, std::string_view message) {
    const std::optional<Hello> hello = decode<Hello>(message);
    if (!hello || static_cast<size_t>(hello->rank) >= roll_.size() || roll_[hello->rank].presence != Presence::absent) {
      connection.channel.close();
      return;
    }
    if (std::ranges::all_of(roll_, [](const Attendance& rank) { return rank.presence == Presence::absent; })) {
      timeout_s_ = hello->timeout_s;
      for (Attendance& rank : roll_) rank.silent_s = 0;
    }
    connection.rank = hello->rank;
    connection.shared_status = attach_if_near(hello->status);
    roll_[hello->rank] = {.presence = Presence::present, .host = std::string(message), .pid = hello->pid};
  }

  void take_heartbeat(Attendance& rank, std::string_view message) {
    const std::optional<Heartbeat> beat = decode<Heartbeat>(message);
    if (!beat) return;
    if (beat->status.progress != rank.status.progress) rank.idle_s = 0;
    rank.silent_s = 0;
    rank.status = beat->status;
    if (beat->leaving) rank.presence = Presence::left;
    if (beat->asked_to_stop && !stopping_s_) stopping_s_ = 0;
    if (beat->ending) ending_ = true;
    if (beat->failure != ExitCode::done && !failure_) failure_.emplace(beat->failure, std::string(message));
  }

  void judge() {
    // A death comes first, since another rank's failure may be no more than its echo.
    std::optional<Trouble> trouble = find_trouble(roll_, timeout_s_);
    if (!trouble) trouble = find_obstacle_to_stopping();
    if (trouble) {
      lost_ = trouble->lost;
      return end_job({ExitCode::rank_lost, trouble->message});
    }
    if (failure_) return end_job(*failure_);

    const std::optional<Trouble> early = find_trouble(roll_, warn_after_s());
    if (early && !warned_) {
      say_warning(fmt::format("{} The job ends if this lasts {:g} s.",
                              early->message.substr(0, early->message.find('\n')), timeout_s_));
    }
    // The suspect may drop out of sight for a while, as an idle rank turns out to be silent too.
    warned_ = early || (warned_ && std::ranges::any_of(
                                       roll_, [&](const Attendance& rank) { return rank.idle_s >= warn_after_s(); }));
  }

  // Whoever asks a job to stop will kill it long before the timeout: Slurm and Kubernetes after 30 s. So a silent host
  // is given up sooner, if that lets the first one save.
  std::optional<Trouble> find_obstacle_to_stopping() const {
    constexpr double patience_s = 5;
    const std::optional<Trouble> silence = stopping_s_ >= patience_s ? find_silent(roll_, patience_s) : std::nullopt;
    return silence && first_host_can_save(roll_, silence->lost, timeout_s_) ? silence : std::nullopt;
  }

  void end_job(const Error& error) {
    ending_ = true;
    cause_ = error;
    noticed_ = std::chrono::system_clock::now();
    order_.end = error.code();
    // Their wait for the lost rank is not held against the survivors.
    for (Attendance& rank : roll_) rank.idle_s = 0;
    order_.saves_first = first_host_can_save(roll_, lost_, timeout_s_);
    has_ordered_save_ = order_.saves_first;
    if (own_rank_) say_error(verdict()->what());
    tell_all();
  }

  void oversee_save() {
    order_.saves_first = first_host_can_save(roll_, lost_, timeout_s_);
    const bool had_compared = order_.comparison.is_complete;
    if (!had_compared) order_.comparison = compare_survivors(roll_, lost_, timeout_s_);
    // Without a launcher, the error was told before the save.
    if (!order_.saves_first && own_rank_) say("", "The job ends." + state_of_checkpoints());
    if (!order_.saves_first || order_.comparison.is_complete != had_compared) tell_all();
  }

  // What rank 0 last said of its checkpoints, which the survivors' save changes.
  std::string state_of_checkpoints() const {
    if (order_.saves_first) return "\n  The first host saves the last completed step.";
    std::string lines;
    if (const std::string_view said = roll_.front().status.reassurance.view(); !said.empty()) {
      lines = fmt::format("\n  {}", said);
    }
    const auto failed = std::ranges::find_if(roll_, [](const Attendance& rank) {
      return rank.status.host == 0 && !rank.status.failure_in_save.view().empty();
    });
    if (failed == roll_.end()) return lines;
    return fmt::format("{}\n  The last step is not saved: rank {}: {}", lines, failed - roll_.begin(),
                       failed->status.failure_in_save.view());
  }

  std::optional<Error> verdict() const {
    if (!cause_ || (cause_->code() != ExitCode::rank_lost && !has_ordered_save_)) return cause_;
    return Error(cause_->code(), cause_->what() + state_of_checkpoints());
  }

  void tell(Connection& connection) { connection.channel.send(encode(order_, cause_ ? verdict()->what() : "")); }
  void tell_all() {
    for (Connection& connection : connections_) tell(connection);
  }

  std::optional<int> own_rank_;
  double timeout_s_;
  Acceptor acceptor_;
  Wakeup wakeup_;

  mutable std::mutex mutex_;
  std::vector<Connection> connections_;
  std::vector<Attendance> roll_;
  Stopwatch clock_;
  Order order_;
  std::optional<double> stopping_s_;  // Since a rank was asked to stop.
  std::optional<Error> failure_;      // The first that a rank has sent.
  std::optional<Error> cause_;        // Of the verdict.
  std::chrono::system_clock::time_point noticed_;
  std::vector<int> lost_;
  bool ending_ = false;
  bool has_ordered_save_ = false;
  bool warned_ = false;

  std::jthread thread_;
};

}  // namespace

std::unique_ptr<Monitor> start_monitor(const MonitorOptions& options) {
  return std::make_unique<MonitorThread>(options);
}

}  // namespace lockstep
