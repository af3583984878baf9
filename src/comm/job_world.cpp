#include "comm/job_world.hpp"

#include <climits>
#include <cstdio>
#include <cstdlib>
#include <numeric>

#include "lockstep/comm/cores.hpp"
#include "lockstep/system/cpu_quota.hpp"
#include "lockstep/system/machine.hpp"
#include "lockstep/system/mpi_daemon.hpp"
#include "lockstep/system/stop_signals.hpp"
#include "lockstep/watchdog/roll_call.hpp"

namespace lockstep {
namespace {

constexpr std::string_view roll_call = "the start-up roll call";

// A few times what it takes to wake a sleeping rank.
constexpr double brief_spin_s = 0.0002;

struct Entry {
  ShortText<127> purpose;
  uint64_t bytes = 0;
};

// Enough monitors that one is left when a rank, or a whole host, is lost: the two lowest ranks, and the lowest on
// the second host.
bool holds_monitor(const std::vector<Member>& members, int rank) {
  return rank < 2 || rank == std::ranges::find(members, 1, &Member::host_index) - members.begin();
}

}  // namespace

std::unique_ptr<World> join_world(const WorldOptions& options) {
  const LauncherEnvironment launched = read_launcher_environment();
  if (launched.size > 1 && !launched.offers_mpi) refuse_foreign_launcher(launched);
  return std::make_unique<JobWorld>(launched, options);
}

JobWorld::JobWorld(const LauncherEnvironment& launched, const WorldOptions& options)
    : rank_(launched.rank),
      members_(members_from({introduce_self()})),
      watchdog_({.rank = rank_,
                 .host = host_name(),
                 .timeout_s = options.timeout_s,
                 .ends_when_asked_to_stop = options.has_nothing_to_save}) {
  catch_stop_signals();
  // A launcher's monitor can be reached before MPI starts, and so can name a rank that never gets that far.
  const char* launcher = std::getenv(monitor_variable);
  if (launcher != nullptr) watchdog_.report_to_launcher(launcher);
  if (launched.size > 1) start_mpi(launched);
  if (launcher == nullptr) start_own_monitors(options.timeout_s);
}

void JobWorld::start_mpi(const LauncherEnvironment& launched) {
  {
    const Waiting waiting(*this, "MPI_Init");
    session_.emplace();
  }
  everyone_.emplace();
  if (everyone_->size() == 1) refuse_foreign_launcher(launched);
  rank_ = everyone_->rank();
  members_ = members_from(all_gather(introduce_self(), roll_call));
  spin_s_ = core_fraction(members_, rank_, cpu_quota()) > 0.999 ? brief_spin_s : 0;
  everyone_->set_spin(spin_s_);
  if (!has_several_hosts()) return;
  daemon_guard_ = on_abort([](const Error& error) {
    if (error.code() == ExitCode::rank_lost) end_daemon_if_stranded();
  });
  watchdog_.update([&](RankStatus& status) { status.host = members_[rank_].host_index; });
  everyone_->give_up_on(peers_lost());
  mpi_mover_ = keep_mpi_moving(peers_lost());
  if (std::optional<HostGroup> host = HostGroup::form(*this, spin_s_)) host_.emplace(std::move(*host));
}

void JobWorld::start_own_monitors(double timeout_s) {
  try {
    const MonitorOptions options{
        .ranks = size(), .rank = rank_, .several_hosts = has_several_hosts(), .start_timeout_s = timeout_s};
    const std::string mine = holds_monitor(members_, rank_) ? watchdog_.hold_monitor(options) : "";
    for (const std::string& address : all_gather(mine, roll_call)) {
      if (!address.empty()) watchdog_.report_to(address);
    }
  } catch (const Error& error) {
    abort(error);
  }
}

JobWorld::~JobWorld() {
  // mpirun kills the others as soon as one rank exits with a code, so the leader's last words must be out by then.
  std::fflush(nullptr);
  if (!everyone_) return;
  try {
    all_gather({}, "the end of the run");
  } catch (const Error& error) {
    abort(error);
  }
  set_waiting("MPI_Finalize");
  watchdog_.report_finished();
}

std::vector<size_t> JobWorld::meet(std::string_view purpose, size_t bytes) {
  const Entry mine{.purpose = ShortText<127>(purpose), .bytes = bytes};
  std::vector<Entry> entries(everyone_->size());
  everyone_->all_gather(std::as_bytes(std::span(&mine, 1)), std::vector<int>(entries.size(), sizeof mine),
                        std::as_writable_bytes(std::span(entries)));

  if (std::ranges::any_of(entries, [&](const Entry& entry) { return entry.purpose.view() != mine.purpose.view(); })) {
    std::vector<Attendance> roll;
    for (const Member& member : members_) {
      RankStatus status = watchdog_.status();
      status.waits_in = entries[roll.size()].purpose;
      roll.push_back({.presence = Presence::present, .host = member.host, .pid = member.pid, .status = status});
    }
    abort({ExitCode::rank_lost, describe_disagreement(roll)});
  }
  std::vector<size_t> sizes(entries.size());
  std::ranges::transform(entries, sizes.begin(), &Entry::bytes);
  return sizes;
}

void JobWorld::broadcast(std::span<std::byte> bytes, std::string_view purpose) {
  if (!everyone_) return;
  expect(!is_regrouped_, "survivors broadcast only text");
  const Waiting waiting(*this, purpose);
  with_everyone([&] {
    expect(meet(purpose, bytes.size()) == std::vector(size(), bytes.size()), "all ranks broadcast equally many bytes");
    // In parts, so that a large model on a slow link shows its progress.
    constexpr size_t part = size_t{1} << 24;
    for (size_t done = 0; done < bytes.size(); done += part) {
      everyone_->broadcast(bytes.subspan(done, std::min(part, bytes.size() - done)));
      note_progress();
    }
  });
}

std::vector<std::string> JobWorld::all_gather(std::string_view mine, std::string_view purpose) {
  if (!everyone_) return {std::string(mine)};
  const Waiting waiting(*this, purpose);
  if (is_regrouped_) return host_->all_gather(mine);
  std::vector<std::string> texts;
  with_everyone([&] { texts = gather_through_mpi(mine, purpose); });
  return texts;
}

std::vector<std::string> JobWorld::gather_through_mpi(std::string_view mine, std::string_view purpose) {
  const std::vector<size_t> sizes = meet(purpose, mine.size());
  const size_t total = std::reduce(sizes.begin(), sizes.end());
  expect(total <= INT_MAX, "ranks gather less than 2 GiB at once");
  std::string all(total, '\0');
  if (total > 0) {
    everyone_->all_gather(std::as_bytes(std::span(mine)), std::vector<int>(sizes.begin(), sizes.end()),
                          std::as_writable_bytes(std::span(all)));
  }
  std::vector<std::string> texts;
  texts.reserve(sizes.size());
  for (size_t offset = 0; const size_t size : sizes)
    texts.push_back(all.substr(std::exchange(offset, offset + size), size));
  return texts;
}

MpiGroup JobWorld::split(int label, std::string_view purpose) {
  const Waiting waiting(*this, purpose);
  meet(purpose, 0);
  return everyone_->split(label);
}

void JobWorld::advance(std::string_view activity) {
  watchdog_.update([&](RankStatus& status) { status.activity.assign(activity); });
}

void JobWorld::set_waiting(std::string_view what) {
  watchdog_.update([&](RankStatus& status) { status.waits_in.assign(what); });
}

std::string JobWorld::activity() const {
  const RankStatus status = watchdog_.status();
  if (!status.waits()) return std::string(status.activity.view());
  return fmt::format("waiting for {} in {}", size() > 1 ? "other ranks" : "the device", status.waits_in.view());
}

void JobWorld::set_step(int64_t step) {
  watchdog_.update([&](RankStatus& status) { status.step = step; });
}

void JobWorld::set_reassurance(std::string_view sentence) {
  watchdog_.update([&](RankStatus& status) { status.reassurance.assign(sentence); });
}

void JobWorld::mark_faulty() {
  watchdog_.update([](RankStatus& status) { status.faulty = true; });
}

void JobWorld::set_busy(bool busy) {
  watchdog_.update([&](RankStatus& status) { status.busy = busy; });
}

void JobWorld::note_progress() {
  watchdog_.update([](RankStatus&) {});
}

std::shared_ptr<void> JobWorld::on_abort(std::function<void(const Error&)> release) {
  return watchdog_.on_abort(std::move(release));
}

bool JobWorld::stop_requested() const { return watchdog_.asked_to_stop(); }

}  // namespace lockstep
