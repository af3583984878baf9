#include "launch/elastic/host_pool.hpp"

#include <algorithm>
#include <array>
#include <csignal>
#include <numeric>
#include <set>
#include <utility>

#include "launch/elastic/network.hpp"
#include "lockstep/core/text.hpp"
#include "lockstep/system/say.hpp"

namespace lockstep {
namespace {

constexpr int most_relapses = 2;

// How long a host may take to answer. A restart must be quick, but not at the cost of a host that is only slow.
constexpr double suspect_patience_s = 2;
constexpr double last_call_s = 30;  // As in torchrun, for hosts that are still coming up.

// Waits a moment, and returns whether the job is still to go on.
bool pause_unless_stopped(const SignalQueue& signals) {
  wait_for_input(std::array{signals.descriptor()}, 0.01);
  while (const std::optional<int> signal = signals.next()) {
    if (SignalQueue::asks_to_stop(*signal)) return false;
    if (*signal == SIGTSTP) std::raise(SIGSTOP);
  }
  return true;
}

}  // namespace

HostPool::HostPool(const LaunchOptions& options, const MpiSettings& settings, const SignalQueue& signals)
    : list_(list_hosts(options, settings)),
      executable_(options.command.front()),
      interface_(options.interface),
      settings_(settings),
      signals_(signals),
      join_timeout_s_(options.join_timeout_s.value_or(list_.is_default ? options.start_timeout_s
                                                                       : std::min(options.start_timeout_s, 60.0))) {
  if (list_.is_range || list_.is_default) list_.resolve_own_host();
  // Heartbeats take the same network, so that the watchdog blames the host that has lost it.
  if (list_.is_range && interface_.empty()) {
    interface_ = interface_of_job(settings, std::ranges::any_of(list_.hosts, &Host::is_here));
  }
  for (const Host& host : list_.hosts) records_[host.name] = {};
}

std::optional<JobLayout> HostPool::choose() {
  if (!list_.is_range && !list_.is_default) return layout_on(list_.hosts);
  const std::vector<Host> hosts = sound_hosts();
  HostCheck check(hosts, executable_, interface_, settings_);
  Stopwatch clock;
  bool has_told = false;
  double waited = 0;
  while (pause_unless_stopped(signals_)) {
    waited += clock.lap(1);
    const Replies& replies = check.poll();
    const std::optional<std::vector<size_t>> picked = pick(hosts, replies);
    if (picked && picked->size() >= list_.min) return settle(hosts, replies, *picked);
    const auto answers = static_cast<size_t>(std::ranges::count_if(replies, &HostCheck::Reply::has_answered));
    if (answers >= list_.min) continue;
    const std::string lack = fmt::format("the job needs {}, but has {}", count_of(list_.min, "host"), answers);
    if (!has_started_ && hosts.size() < list_.min + std::ranges::count_if(replies, &HostCheck::Reply::lacks_lockstep)) {
      refuse("{}.{}\n  Install lockstep at the same path on every host.", lack, check.list_silent());
    }
    if (waited > join_timeout_s_) {
      fail(ExitCode::rank_lost,
           "{} after {:g} s.{}\n  Bring them back, lower the MIN of --nnodes MIN:MAX, or raise --join-timeout.", lack,
           join_timeout_s_, check.list_silent());
    }
    if (waited > suspect_patience_s && !std::exchange(has_told, true)) {
      say_warning(fmt::format("{}. Waiting up to {:g} s for more.{}", lack, join_timeout_s_, check.list_silent()));
    }
  }
  return std::nullopt;
}

void HostPool::note_loss(const JobLayout& layout, const Outcome& outcome) {
  for (const int rank : outcome.faulty) records_.at(layout.host_of(rank).name).is_faulty = true;
  std::set<std::string> blamed;
  for (const int rank : outcome.lost) blamed.insert(layout.host_of(rank).name);
  // To blame all is to blame none.
  if (blamed.size() == layout.hosts.size()) return;
  for (const std::string& name : blamed) records_.at(name).is_blamed = true;
}

void HostPool::note_start(const JobLayout& layout) {
  for (auto& [name, record] : records_) record.is_proven = std::ranges::count(layout.hosts, name, &Host::name) > 0;
}

bool HostPool::drop_newcomers(const JobLayout& layout) {
  std::vector<Host> newcomers = layout.hosts;
  std::erase_if(newcomers, [&](const Host& host) { return records_.at(host.name).is_proven; });
  const bool has_run = std::ranges::any_of(records_, [](const auto& entry) { return entry.second.is_proven; });
  if (!has_run || newcomers.empty() || sound_hosts().size() < list_.min + newcomers.size()) return false;
  for (const Host& host : newcomers) records_.at(host.name).is_unfit = true;
  return true;
}

std::optional<std::string> HostPool::dead_end() const {
  if (sound_hosts().size() >= list_.min) return std::nullopt;
  std::vector<std::string> names;
  for (const Host& host : list_.hosts) {
    if (records_.at(host.name).is_faulty) names.push_back(host.name);
  }
  return fmt::format("The job is not restarted, since it would run on {} again, where a device may compute wrongly.",
                     join_words(names, "or"));
}

void HostPool::move_to_front(const std::string& name) {
  std::ranges::stable_partition(list_.hosts, [&](const Host& host) { return host.name == name; });
}

std::vector<Host> HostPool::sound_hosts() const {
  std::vector<Host> hosts = list_.hosts;
  std::erase_if(hosts, [&](const Host& host) {
    const Record& record = records_.at(host.name);
    return record.is_faulty || record.is_unfit;
  });
  return hosts;
}

// As it will stand if the host answers. The first host is always wanted, for its run folder.
int HostPool::relapses_of(const Host& host) const {
  const Record& record = records_.at(host.name);
  return host.name == list_.hosts.front().name ? 0 : record.relapses + (record.is_blamed ? 1 : 0);
}

bool HostPool::is_given_up(const Host& host, const HostCheck::Reply& reply, const Replies& replies) const {
  double slowest = 0;
  for (const HostCheck::Reply& other : replies) slowest = std::max(slowest, other.has_answered ? other.seconds : 0);
  const auto has_waited = [&](double patience) {
    return reply.seconds > std::max(std::min(patience, join_timeout_s_), 2 * slowest);
  };
  const Record& record = records_.at(host.name);
  if (list_.is_default && !has_started_) return has_waited(last_call_s);
  if (host.name == list_.hosts.front().name) return has_waited(HostCheck::usual_patience_s);
  if (record.is_blamed || record.was_silent) return reply.failures > 0 || has_waited(suspect_patience_s);
  return reply.failures > 1 || has_waited(HostCheck::usual_patience_s);
}

std::optional<std::vector<size_t>> HostPool::pick(const std::vector<Host>& hosts, const Replies& replies) const {
  std::vector<size_t> order(hosts.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, {}, [&](size_t index) { return relapses_of(hosts[index]); });
  std::vector<size_t> picked;
  for (const size_t index : order) {
    if (picked.size() >= (relapses_of(hosts[index]) < most_relapses ? list_.max : list_.min)) break;
    if (replies[index].has_answered) {
      picked.push_back(index);
    } else if (!is_given_up(hosts[index], replies[index], replies)) {
      return std::nullopt;
    }
  }
  std::ranges::sort(picked);
  return picked;
}

JobLayout HostPool::settle(const std::vector<Host>& hosts, const Replies& replies, const std::vector<size_t>& picked) {
  std::vector<Host> chosen;
  std::string left_out;
  for (size_t index = 0; index < hosts.size(); ++index) {
    const Host& host = hosts[index];
    const HostCheck::Reply& reply = replies[index];
    const bool is_silent = !reply.has_answered && is_given_up(host, reply, replies);
    Record& record = records_.at(host.name);
    if (reply.has_answered) record.relapses = relapses_of(host);
    record.is_blamed = false;
    record.was_silent = is_silent || (record.was_silent && !reply.has_answered);
    if (std::ranges::binary_search(picked, index)) {
      chosen.push_back(host);
    } else if (is_silent) {
      left_out += "\n  " + reply.describe(host.name);
    } else if (record.relapses >= most_relapses) {
      left_out += fmt::format("\n  {} answers, but has been lost {} times.", host.name, record.relapses);
    }
  }
  for (const auto& [name, record] : records_) {
    if (record.is_faulty) left_out += fmt::format("\n  {} has a device that may compute wrongly.", name);
    if (record.is_unfit) left_out += fmt::format("\n  {} answers, but the job did not start with it.", name);
  }
  if (!left_out.empty()) {
    say_warning(
        fmt::format("the job runs on {} of {}.{}", chosen.size(), count_of(list_.hosts.size(), "host"), left_out));
  }
  has_started_ = true;
  return layout_on(std::move(chosen));
}

JobLayout HostPool::layout_on(std::vector<Host> hosts) const {
  JobLayout layout = layout_of(std::move(hosts));
  layout.is_elastic = list_.is_range;
  layout.interface = interface_;
  return layout;
}

}  // namespace lockstep
