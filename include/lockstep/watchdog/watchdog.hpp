#pragma once

#include <atomic>
#include <functional>
#include <list>
#include <memory>
#include <mutex>
#include <optional>
#include <thread>
#include <vector>

#include "lockstep/watchdog/channel.hpp"
#include "lockstep/watchdog/effort.hpp"
#include "lockstep/watchdog/heartbeat.hpp"
#include "lockstep/watchdog/monitor.hpp"

namespace lockstep {

struct WatchdogOptions {
  int rank = 0;
  std::string host;
  double timeout_s = 300;
  bool ends_when_asked_to_stop = false;
};

/// A rank's thread that sends its heartbeats to the job's monitors, and ends the process when one says so. While none
/// answers, it keeps the deadline by itself. Any thread may call it.
class Watchdog {
 public:
  explicit Watchdog(WatchdogOptions options);

  /// Starts a monitor in this process, and returns its address.
  std::string hold_monitor(const MonitorOptions& options);
  void report_to(const std::string& address);
  /// The same, but the rank does not outlive this monitor.
  void report_to_launcher(const std::string& address);

  /// Changes the status, which counts as progress.
  template <typename Change>
  void update(const Change& change) {
    const std::scoped_lock lock(status_mutex_);
    change(status_);
    ++status_.progress;
  }
  RankStatus status() const;
  /// Tells the monitors at once that this rank's death is no longer a loss. They still watch for a hang.
  void report_finished();

  /// By a signal to this process, or by the launcher.
  bool asked_to_stop() const;
  std::shared_ptr<void> on_abort(std::function<void(const Error&)> release);
  /// Has the error printed, by a monitor if one answers, and the job ended.
  [[noreturn]] void abort(const Error& error);

  /// Whether this rank stays for the survivors' save if another host is lost.
  void set_outlives_peers(bool outlives);
  /// Set once a monitor has ordered that save.
  const std::atomic<bool>& peers_lost() const { return peers_lost_; }
  /// Like `abort`, but returns if that save is ordered.
  void report_broken_link(const Error& error);
  /// Hands in this rank's digest.
  void testify(const WeightsDigest& digest);
  /// Waits until the survivors' digests are compared, and returns a rank whose digest is not rank 0's.
  std::optional<int> await_dissenter();
  /// Until the watchdog's thread ends the process.
  [[noreturn]] static void await_end();

 private:
  void run(const std::stop_token& token);
  void send_heartbeat(bool leaving);
  void report_failure(const Error& error);
  void take_orders();
  void obey(const Order& order, std::string_view text, const Channel& monitor);
  void take_leave();
  void keep_own_deadline();
  void note_effort();
  /// Without a monitor, whether this rank is the one to print the error.
  bool is_spokesman() const;
  [[noreturn]] void give_up(const std::string& reason);
  [[noreturn]] void end(const Error& error);

  WatchdogOptions options_;
  SharedMemory shared_status_;
  mutable std::mutex status_mutex_;
  RankStatus& status_;
  std::atomic<bool> stop_ordered_ = false;
  std::atomic<bool> peers_lost_ = false;

  std::mutex releases_mutex_;
  std::list<std::function<void(const Error&)>> releases_;

  std::mutex mutex_;  // For all below.
  std::unique_ptr<Monitor> own_monitor_;
  std::vector<Channel> monitors_;
  bool has_launcher_ = false;
  std::optional<Error> failure_;
  Stopwatch since_failure_;
  bool ending_ = false;
  /// The verdict that waits for the survivors' save, and the monitor that gave it.
  std::optional<Error> pending_verdict_;
  const Channel* overseer_ = nullptr;
  Comparison comparison_;
  Stopwatch since_daemon_ran_;
  Stopwatch clock_;
  double unanswered_s_ = 0;
  EffortMeter effort_;

  Wakeup wakeup_;
  std::jthread thread_;
};

}  // namespace lockstep
