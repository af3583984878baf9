#include "lockstep/watchdog/watchdog.hpp"

#include <array>
#include <cstdio>
#include <future>

#include "lockstep/system/mpi_daemon.hpp"
#include "lockstep/system/say.hpp"
#include "lockstep/system/stop_signals.hpp"

namespace lockstep {
namespace {

// What a monitor gets to answer a failure or to announce a missed deadline, and a release to finish.
constexpr double grace_s = 2;
// A monitor that sees a death names the rank, so it gets this long before a mere symptom is reported.
constexpr double head_start_s = 0.5;
constexpr double poll_s = 0.002;

}  // namespace

Watchdog::Watchdog(WatchdogOptions options)
    : options_(std::move(options)),
      shared_status_(SharedMemory::small(sizeof(RankStatus))),
      status_(*new (shared_status_.data()) RankStatus{.activity = ShortText<127>("start-up")}),
      thread_([this](const std::stop_token& token) { run(token); }) {}

std::string Watchdog::hold_monitor(const MonitorOptions& options) {
  const std::scoped_lock lock(mutex_);
  own_monitor_ = start_monitor(options);
  return own_monitor_->address();
}

void Watchdog::report_to(const std::string& address) {
  Channel channel = connect_to(address, options_.timeout_s);
  const Hello hello{
      .rank = options_.rank, .pid = ::getpid(), .timeout_s = options_.timeout_s, .status = shared_status_.handle()};
  channel.send(encode(hello, options_.host));
  const std::scoped_lock lock(mutex_);
  monitors_.push_back(std::move(channel));
  send_heartbeat(false);
  wakeup_.ring();
}

void Watchdog::report_to_launcher(const std::string& address) {
  report_to(address);
  const std::scoped_lock lock(mutex_);
  has_launcher_ = true;
}

RankStatus Watchdog::status() const {
  const std::scoped_lock lock(status_mutex_);
  return status_;
}

void Watchdog::report_finished() {
  update([](RankStatus& status) { status.finished = true; });
  const std::scoped_lock lock(mutex_);
  send_heartbeat(false);
}

bool Watchdog::asked_to_stop() const { return stop_ordered_ || stop_signal_received(); }

std::shared_ptr<void> Watchdog::on_abort(std::function<void(const Error&)> release) {
  const std::scoped_lock lock(releases_mutex_);
  const auto entry = releases_.insert(releases_.end(), std::move(release));
  return {&*entry, [this, entry](void*) {
            const std::scoped_lock erasing(releases_mutex_);
            releases_.erase(entry);
          }};
}

void Watchdog::abort(const Error& error) {
  {
    const std::scoped_lock lock(mutex_);
    const std::string_view text = error.what();
    update([&](RankStatus& status) {
      if (peers_lost_ && status.outlives_peers) status.failure_in_save.assign(text.substr(0, text.find('\n')));
      status.outlives_peers = false;
    });
    report_failure(error);
  }
  wakeup_.ring();
  await_end();
}

void Watchdog::set_outlives_peers(bool outlives) {
  update([&](RankStatus& status) { status.outlives_peers = outlives; });
  const std::scoped_lock lock(mutex_);
  send_heartbeat(false);
}

void Watchdog::report_broken_link(const Error& error) {
  if (!status().outlives_peers) abort(error);
  for (const Stopwatch waited; !peers_lost_; sleep_seconds(poll_s)) {
    const std::scoped_lock lock(mutex_);
    if (waited.seconds() > head_start_s) report_failure(error);
  }
}

void Watchdog::testify(const WeightsDigest& digest) {
  update([&](RankStatus& status) { status.digest = digest; });
  const std::scoped_lock lock(mutex_);
  send_heartbeat(false);
}

std::optional<int> Watchdog::await_dissenter() {
  for (;; sleep_seconds(poll_s)) {
    const std::scoped_lock lock(mutex_);
    if (comparison_.is_complete) return comparison_.dissenter;
  }
}

void Watchdog::await_end() {
  while (true) sleep_seconds(grace_s);
}

void Watchdog::run(const std::stop_token& token) {
  const std::stop_callback on_stop(token, [this] { wakeup_.ring(); });
  const double beat_s = seconds_between_beats(options_.timeout_s);
  std::unique_lock lock(mutex_);
  for (Stopwatch since_beat; !token.stop_requested();) {
    std::vector descriptors{wakeup_.descriptor()};
    for (const Channel& monitor : monitors_) descriptors.push_back(monitor.descriptor());
    lock.unlock();
    wait_for_input(descriptors, beat_s - since_beat.seconds());
    wakeup_.clear();
    lock.lock();

    unanswered_s_ += clock_.lap(2 * beat_s);
    take_orders();
    if (options_.ends_when_asked_to_stop && asked_to_stop() && !status().finished) {
      report_failure({ExitCode::preempted, "asked to stop before there was a result"});
    }
    if (!DaemonHold::is_holding()) since_daemon_ran_ = {};
    if (since_daemon_ran_.seconds() > head_start_s) {
      report_failure({ExitCode::rank_lost, "mpirun has begun to end the job: it has lost a host, or got a signal."});
    }
    keep_own_deadline();
    if (since_beat.seconds() >= beat_s) {
      since_beat = {};
      note_effort();
      send_heartbeat(false);
    }
  }
  take_leave();
}

void Watchdog::send_heartbeat(bool leaving) {
  const Heartbeat beat{.status = status(),
                       .failure = failure_ ? failure_->code() : ExitCode::done,
                       .asked_to_stop = asked_to_stop(),
                       .ending = ending_,
                       .leaving = leaving};
  const std::string message = encode(beat, failure_ ? failure_->what() : "");
  for (Channel& monitor : monitors_) monitor.send(message);
}

void Watchdog::report_failure(const Error& error) {
  if (failure_) return;
  failure_ = error;
  since_failure_ = {};
  send_heartbeat(false);
}

void Watchdog::take_orders() {
  for (Channel& monitor : monitors_) {
    while (const std::optional<std::string> message = monitor.receive()) {
      std::string_view text = *message;
      const Order order = decode<Order>(text).value_or(Order{});
      obey(order, text, monitor);
    }
  }
  if (overseer_ != nullptr && !overseer_->is_open()) end(*pending_verdict_);
}

void Watchdog::obey(const Order& order, std::string_view text, const Channel& monitor) {
  if (overseer_ != nullptr && overseer_ != &monitor) return;
  unanswered_s_ = 0;
  if (order.stop) stop_ordered_ = true;
  if (order.end == ExitCode::done) return;
  if (!order.saves_first) end({order.end, std::string(text)});
  pending_verdict_.emplace(order.end, std::string(text));
  overseer_ = &monitor;
  comparison_ = order.comparison;
  ending_ = true;
  peers_lost_ = true;
}

// The monitors hang up first. Were this side to, TCP could drop its last message, and the rank would pass for dead.
void Watchdog::take_leave() {
  send_heartbeat(true);
  const Stopwatch waited;
  for (Channel& monitor : monitors_) {
    while (monitor.is_open() && waited.seconds() < 0.5) {
      if (!monitor.receive() && monitor.is_open()) wait_for_input(std::array{monitor.descriptor()}, 0.05);
    }
  }
}

void Watchdog::keep_own_deadline() {
  if (failure_ && !peers_lost_ && (monitors_.empty() || since_failure_.seconds() > grace_s)) {
    say_error(failure_->what());
    end(*failure_);
  }
  // Nobody is left to read a message.
  if (has_launcher_ && !monitors_.front().is_open()) end({ExitCode::rank_lost, "the launcher is gone"});

  if (monitors_.empty() && unanswered_s_ > options_.timeout_s) {
    give_up(
        fmt::format("has waited {:g} s in MPI_Init: some rank has not arrived.\n"
                    "  Under scripts/lockstep-run, this message would name it.",
                    options_.timeout_s));
  }
  if (unanswered_s_ > options_.timeout_s + grace_s) {
    give_up(fmt::format("has heard nothing from {} for {:g} s.", has_launcher_ ? "the launcher" : "the lowest ranks",
                        options_.timeout_s));
  }
}

void Watchdog::note_effort() {
  if (!status().busy) return;
  const double watching_cpu_s = thread_cpu_seconds(::pthread_self()) + (own_monitor_ ? own_monitor_->cpu_seconds() : 0);
  if (effort_.has_worked(watching_cpu_s)) update([](RankStatus&) {});
}

bool Watchdog::is_spokesman() const {
  // A launcher that hears rank 0 names the others by itself.
  if (has_launcher_) return options_.rank == 0;
  // The ranks cannot agree, so they take turns. Within a second of the first one's end, mpirun signals the others.
  const bool signalled_before = stop_signal_received();
  sleep_seconds(1.5 * std::min(options_.rank, 3));
  return stop_signal_received() == signalled_before;
}

void Watchdog::give_up(const std::string& reason) {
  const Error error(ExitCode::rank_lost,
                    fmt::format("rank {} ({}, pid {}) {}", options_.rank, options_.host, ::getpid(), reason));
  if (is_spokesman()) say_error(error.what());
  end(error);
}

void Watchdog::end(const Error& error) {
  ending_ = true;
  // On a thread of their own, since they may block on whatever has stopped the job.
  const std::future<void> released = std::async(std::launch::async, [&] {
    const std::scoped_lock lock(releases_mutex_);
    for (const auto& release : releases_) release(error);
    std::fflush(stdout);
  });
  // The beats go on, or another monitor would take this rank for lost, and report that too.
  const std::chrono::duration<double> beat(seconds_between_beats(options_.timeout_s));
  for (const Stopwatch waited; waited.seconds() < grace_s;) {
    send_heartbeat(false);
    if (released.wait_for(beat) == std::future_status::ready) break;
  }
  take_leave();
  // This process's monitor may still be telling the others.
  for (const Stopwatch waited; own_monitor_ && own_monitor_->state().answering > 0 && waited.seconds() < 0.5;) {
    sleep_seconds(0.005);
  }
  std::_Exit(static_cast<int>(error.code()));
}

}  // namespace lockstep
