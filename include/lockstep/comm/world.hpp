#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "lockstep/core/error.hpp"

namespace lockstep {

struct Member {
  std::string host;
  int pid = 0;
  int host_index = 0;      ///< Equal for the ranks that share a host; hosts count from 0.
  std::vector<int> cores;  ///< Those of its host that it may run on.
};

/// An error that every rank throws at the same point. Rank 0 prints it, and all leave in good order.
class SharedError : public Error {
 public:
  using Error::Error;
};

/// What a collective throws once another host is lost. The ranks of one host all throw it at the same point.
class PeerLost : public Error {
 public:
  PeerLost() : Error(ExitCode::rank_lost, "another host is lost") {}
};

/// The time that a rank gets after `PeerLost`, for the first host to save the last completed step.
class Survival {
 public:
  virtual ~Survival() = default;

  /// Says that this rank holds the state after `step`, with weights of this `hash`. It returns only on the first host,
  /// whose ranks are the whole world from then on. It throws a `SharedError` if two survivors' weights differ.
  virtual void regroup(int64_t step, uint64_t hash) = 0;
  /// Once this rank has nothing more to give: the job ends with the watchdog's error when the first host is done.
  [[noreturn]] virtual void end() = 0;
};

/// The job's ranks, and the host-side control traffic among them. Only the thread that joined it may use it.
///
/// Every rank must make the same collective calls in the same order. Each has a `purpose` ("the start-up check"), by
/// which the watchdog tells ranks that entered different ones, and which its message shows. No wait is endless: when
/// a rank is lost or stuck, the watchdog names it and ends the process with exit 4.
class World {
 public:
  virtual ~World() = default;

  virtual int rank() const = 0;
  virtual const std::vector<Member>& members() const = 0;
  int size() const { return static_cast<int>(members().size()); }
  bool is_leader() const { return rank() == 0; }
  /// This rank's place among those on its host, and their count.
  int host_rank() const;
  int host_size() const;
  int host_count() const;

  /// Collective: gives every rank the leader's bytes. All pass the same size.
  virtual void broadcast(std::span<std::byte> bytes, std::string_view purpose) = 0;
  /// Collective: every rank's text, of any length, by rank.
  virtual std::vector<std::string> all_gather(std::string_view mine, std::string_view purpose) = 0;

  /// Collective: the leader's text.
  std::string broadcast_text(std::string_view text, std::string_view purpose);
  /// Collective: replaces each value by its sum over the ranks, taken in rank order. For a few values only.
  void sum(std::span<double> values, std::string_view purpose);
  /// Collective: runs `work`, which makes no collective call and may be slow. If it throws on any rank, all throw a
  /// `SharedError` with the lowest such rank's message, which names that rank unless it is the leader.
  void together(std::string_view purpose, const std::function<void()>& work);

  /// Tells the watchdog that this rank advances, and what it turns to: "backward, conv1". It takes nanoseconds.
  virtual void advance(std::string_view activity) = 0;
  /// Tells the watchdog that this rank now waits for others in `what`, or with an empty text that it no longer does.
  /// A rank that waits is not blamed for standing still. `Waiting` pairs the two calls.
  virtual void set_waiting(std::string_view /*what*/) {}
  /// What those two last said, as a phrase for a person. Any thread may ask.
  virtual std::string activity() const { return {}; }
  /// The step that the watchdog's messages name.
  virtual void set_step(int64_t step) = 0;
  /// A sentence for the end of the watchdog's messages: "Checkpoint step-00000400 is intact."
  virtual void set_reassurance(std::string_view sentence) = 0;
  /// Tells the launcher that this rank's device computes wrongly, so that a restart leaves its host out.
  virtual void mark_faulty() = 0;
  /// `release` runs, on any thread, just before the watchdog or `abort` ends the process. It is given the message.
  /// It stays registered for as long as the returned token lives.
  [[nodiscard]] virtual std::shared_ptr<void> on_abort(std::function<void(const Error&)> release) = 0;

  /// Whether this process, or its launcher, was asked to save and stop. Other ranks may not know yet.
  virtual bool stop_requested() const = 0;

  /// For an error that this rank alone knows of: prints it, and ends the whole job with its code.
  [[noreturn]] virtual void abort(const Error& error) = 0;

  /// Collective. While the result lives, the loss of another host does not end this process at once. It is null on
  /// a single host, and if some host's ranks cannot share memory.
  [[nodiscard]] virtual std::unique_ptr<Survival> outlive_other_hosts() = 0;
  /// Whether that has happened. Any thread may ask, and the host's other ranks may not know yet.
  virtual bool has_lost_peers() const = 0;
  /// Collective within a host: throws `PeerLost` if any of its ranks knows.
  virtual void check_peers() = 0;
  /// Like `abort`, for a failure between the hosts. But with a `Survival` it may return, once `has_lost_peers`.
  virtual void report_broken_link(const Error& error) = 0;

 protected:
  /// While it is set, the watchdog takes CPU time and I/O as progress.
  virtual void set_busy(bool /*busy*/) {}
};

/// For as long as it lives, this rank waits for others in `what`: "the all-reduce of bucket 4".
class Waiting {
 public:
  Waiting(World& world, std::string_view what) : world_(world) { world_.set_waiting(what); }
  Waiting(const Waiting&) = delete;
  Waiting& operator=(const Waiting&) = delete;
  ~Waiting() { world_.set_waiting({}); }

 private:
  World& world_;
};

}  // namespace lockstep
