#include "lockstep/watchdog/roll_call.hpp"

#include <algorithm>
#include <map>
#include <vector>

#include "lockstep/core/text.hpp"

namespace lockstep {
namespace {

using Roll = std::span<const Attendance>;
using Ranks = std::vector<int>;

template <typename Condition>
Ranks ranks_where(Roll roll, const Condition& condition) {
  Ranks ranks;
  for (size_t rank = 0; rank < roll.size(); ++rank) {
    if (condition(roll[rank])) ranks.push_back(static_cast<int>(rank));
  }
  return ranks;
}

Ranks ranks_that_are(Roll roll, Presence presence) {
  return ranks_where(roll, [&](const Attendance& rank) { return rank.presence == presence; });
}

// Ranks that were lost together fell silent a beat apart, and are named together.
Ranks quiet_ranks(Roll roll, double limit_s) {
  return ranks_where(
      roll, [&](const Attendance& rank) { return rank.presence == Presence::present && rank.silent_s >= limit_s / 2; });
}

std::string_view agree(const Ranks& ranks, std::string_view one, std::string_view several) {
  return ranks.size() == 1 ? one : several;
}

template <typename Describe>
std::string list(const Ranks& ranks, const Describe& describe) {
  constexpr size_t most = 8;
  std::vector<std::string> words;
  for (size_t i = 0; i < std::min(ranks.size(), most); ++i) words.push_back(describe(ranks[i]));
  if (ranks.size() > most) words.push_back(fmt::format("{} more", ranks.size() - most));
  return join_words(words);
}

// "rank 2 (node-b, pid 7731)"
std::string names(Roll roll, const Ranks& ranks) {
  return list(ranks, [&](int rank) {
    if (roll[rank].presence == Presence::absent) return fmt::format("rank {}", rank);
    return fmt::format("rank {} ({}, pid {})", rank, roll[rank].host, roll[rank].pid);
  });
}

// "Ranks 0, 1 and 3 wait"
std::string who_waits(const Ranks& ranks) {
  return fmt::format("{} {} {}", agree(ranks, "Rank", "Ranks"), list(ranks, [](int n) { return std::to_string(n); }),
                     agree(ranks, "waits", "wait"));
}

std::string last_seen(Roll roll, const Ranks& ranks) {
  const RankStatus& status = roll[ranks.front()].status;
  return fmt::format("{} was last in: {}.", ranks.size() == 1 ? "It" : fmt::format("Rank {}", ranks.front()),
                     status.waits() ? status.waits_in.view() : status.activity.view());
}

// The ranks that wait, other than `suspects`, by what they wait in.
std::map<std::string_view, Ranks> waiting_groups(Roll roll, const Ranks& suspects) {
  std::map<std::string_view, Ranks> groups;
  for (const int rank : ranks_that_are(roll, Presence::present)) {
    const RankStatus& status = roll[rank].status;
    if (status.waits() && !std::ranges::binary_search(suspects, rank)) groups[status.waits_in.view()].push_back(rank);
  }
  return groups;
}

// Puts the step in front of `headline`, and after it who waits for the suspects and the advice.
std::string report(Roll roll, const Ranks& suspects, const std::string& headline, std::string_view advice = {}) {
  int64_t step = 0;
  for (const Attendance& rank : roll) step = std::max(step, rank.status.step);
  std::string text = step > 0 ? fmt::format("step {}: {}", step, headline) : headline;
  for (const auto& [collective, ranks] : waiting_groups(roll, suspects)) {
    text += fmt::format("\n  {} for {} in {}.", who_waits(ranks), agree(suspects, "it", "them"), collective);
  }
  if (!advice.empty()) text += fmt::format("\n  {}", advice);
  return text;
}

std::string describe_dead(Roll roll, const Ranks& dead) {
  // mpirun kills the others when one rank fails to start, so here the dead are likely not the cause.
  if (const Ranks absent = ranks_that_are(roll, Presence::absent); !absent.empty()) {
    return fmt::format("{} never arrived, and {} died during start-up.", names(roll, absent), names(roll, dead));
  }
  // Where the others wait is left out: this comes at once, before their next heartbeats could tell.
  return report(roll, ranks_that_are(roll, Presence::present),
                fmt::format("{} {} died. {}", names(roll, dead), agree(dead, "has", "have"), last_seen(roll, dead)),
                "If nobody killed it, see whether its host ran out of memory (dmesg).");
}

std::string describe_absent(Roll roll, const Ranks& absent, double limit_s) {
  return report(roll, absent,
                fmt::format("{} {} not arrived in {:g} s.", names(roll, absent), agree(absent, "has", "have"), limit_s),
                "Check that every host can be reached, and has lockstep and the config at the same paths.");
}

std::string describe_silent(Roll roll, const Ranks& silent, double limit_s) {
  const std::string& host = roll[silent.front()].host;
  const Ranks neighbours = ranks_where(roll, [&](const Attendance& rank) { return rank.host == host; });
  const bool host_lost = std::ranges::includes(silent, neighbours) && neighbours.size() < roll.size();
  return report(roll, silent,
                fmt::format("{} {} not answered for {:g} s. {}", names(roll, silent), agree(silent, "has", "have"),
                            limit_s, last_seen(roll, silent)),
                host_lost ? fmt::format("No rank on {} answers: that host may be down, or its link cut.", host) : "");
}

std::string describe_stuck(Roll roll, const Ranks& stuck, double limit_s) {
  return report(roll, stuck,
                fmt::format("{} {} made no progress for {:g} s. {}", names(roll, stuck), agree(stuck, "has", "have"),
                            limit_s, last_seen(roll, stuck)),
                "If that can really take so long, raise distributed.timeout_s.");
}

std::string describe_deadlock(Roll roll, const Ranks& waiting, double limit_s) {
  if (waiting_groups(roll, {}).size() > 1) {
    const bool has_one_host = std::ranges::count(roll, roll.front().host, &Attendance::host) == std::ssize(roll);
    return describe_disagreement(roll) +
           (has_one_host ? ""
                         : "\n  But first check the network: a cut link can leave the hosts in different collectives.");
  }
  return report(roll, waiting,
                fmt::format("{} {} waited in {} for {:g} s, though no rank is missing.", names(roll, waiting),
                            agree(waiting, "has", "have"), roll[waiting.front()].status.waits_in.view(), limit_s),
                "Check the devices, and the network between the hosts (lockstep-run's --interface chooses one).");
}

}  // namespace

std::optional<Trouble> find_silent(Roll roll, double limit_s) {
  const Ranks quiet = quiet_ranks(roll, limit_s);
  if (std::ranges::none_of(quiet, [&](int rank) { return roll[rank].silent_s >= limit_s; })) return std::nullopt;
  return Trouble{describe_silent(roll, quiet, limit_s), quiet};
}

std::optional<Trouble> find_trouble(Roll roll, double limit_s) {
  const Ranks absent = ranks_that_are(roll, Presence::absent);
  if (const Ranks dead = ranks_that_are(roll, Presence::dead); !dead.empty()) {
    return Trouble{describe_dead(roll, dead), absent.empty() ? dead : absent};
  }

  if (std::optional<Trouble> silence = find_silent(roll, limit_s)) return silence;
  if (!absent.empty() && roll[absent.front()].silent_s >= limit_s) {
    return Trouble{describe_absent(roll, absent, limit_s), absent};
  }
  // Whoever is missing explains why the others stand still, and will be named soon.
  if (!quiet_ranks(roll, limit_s).empty() || !absent.empty()) return std::nullopt;

  const Ranks stuck = ranks_where(roll, [&](const Attendance& rank) {
    return rank.presence == Presence::present && rank.idle_s >= limit_s && !rank.status.waits();
  });
  if (!stuck.empty()) return Trouble{describe_stuck(roll, stuck, limit_s), stuck};
  // A rank that has just left counts as advancing: those who waited for it may not have said yet that they go on.
  const Ranks present = ranks_that_are(roll, Presence::present);
  if (!present.empty() && std::ranges::all_of(roll, [&](const Attendance& rank) { return rank.idle_s >= limit_s; })) {
    return Trouble{describe_deadlock(roll, present, limit_s), {}};
  }
  return std::nullopt;
}

std::string describe_disagreement(Roll roll) {
  const auto groups = waiting_groups(roll, {});
  // The smallest group is the odd one. Among equals, the one with rank 0 is taken to be right.
  const auto& [collective, odd] = *std::ranges::min_element(
      groups, {}, [](const auto& group) { return std::pair(group.second.size(), -group.second.front()); });
  return report(roll, odd, fmt::format("{} entered a different collective: {}.", names(roll, odd), collective),
                "Check that all ranks run the same build and command. If they do, please report this as a bug.");
}

}  // namespace lockstep
