#include "lockstep/guard/stragglers.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

namespace lockstep {
namespace {

constexpr int64_t round_steps = 100;
// A starved rank is slow in bursts, but a few long pauses are not yet a slow rank.
constexpr int64_t slow_steps_in_a_round = 40;
constexpr double slow_ratio = 1.5;
constexpr double least_delay_ms = 1;  // Less than this is the scheduler's noise.

bool is_slow(double own_ms, double usual_ms) {
  return own_ms > std::max(slow_ratio * usual_ms, usual_ms + least_delay_ms);
}

// The time of the middle rank among those that had samples. Of two, it is the faster.
double middle_ms(const std::vector<RankReport>& ranks) {
  std::vector<double> times;
  for (const RankReport& rank : ranks) {
    if (!std::isnan(rank.loss)) times.push_back(rank.busy_ms);
  }
  if (times.empty()) return 0;
  const auto middle = times.begin() + (std::ssize(times) - 1) / 2;
  std::ranges::nth_element(times, middle);
  return *middle;
}

}  // namespace

std::optional<Notice> StragglerWatch::observe(const StepReport& report) {
  if (report.ranks.size() < 2 || report.outcome != StepOutcome::applied) return std::nullopt;
  ranks_.resize(report.ranks.size());
  const double usual = middle_ms(report.ranks);
  for (size_t rank = 0; rank < ranks_.size(); ++rank) {
    const double own = report.ranks[rank].busy_ms;
    ranks_[rank].slow_steps += is_slow(own, usual) ? 1 : 0;
    ranks_[rank].own_ms += own;
    ranks_[rank].others_ms += usual;
  }
  return ++steps_ % round_steps == 0 ? close_round() : std::nullopt;
}

std::optional<Notice> StragglerWatch::close_round() {
  std::optional<Notice> notice;
  for (size_t rank = 0; rank < ranks_.size(); ++rank) {
    Pace& pace = ranks_[rank];
    if (!notice && !pace.named && pace.slow_steps >= slow_steps_in_a_round &&
        is_slow(pace.own_ms / round_steps, pace.others_ms / round_steps)) {
      pace.named = true;
      notice = {
          .text = fmt::format("rank {} is slow: over the last {} steps it took {:.1f} ms a step, where the others "
                              "took {:.1f} ms and then waited for it.\n  Look for other work on its cores or its "
                              "GPU, a slow disk, or a batch that does not divide evenly among the ranks.",
                              rank, round_steps, pace.own_ms / round_steps, pace.others_ms / round_steps),
          .warning = true};
    }
    pace = {.named = pace.named};
  }
  return notice;
}

}  // namespace lockstep
