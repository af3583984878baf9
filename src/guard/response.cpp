#include "guard/response.hpp"

#include <fmt/core.h>

#include <utility>

#include "lockstep/core/text.hpp"
#include "lockstep/guard/guards.hpp"

namespace lockstep {
namespace guard {
namespace {

constexpr double rate_cut = 10;

bool cuts_rate(const GuardEvent& rollback) {
  return rollback.guard != GuardKind::replicas && rollback.guard != GuardKind::audit;
}

std::string why_no_rollback(const Run& run) {
  if (run.history.rollbacks == 0) return "guards.max_rollbacks is 0";
  std::string reason =
      fmt::format("{} (guards.max_rollbacks) did not help", count_of(run.history.rollbacks, "rollback"));
  if (run.history.lr_scale != 1) {
    reason += fmt::format(", with the learning rate cut from {:.6g} to {:.6g}", run.facts.base_rate,
                          run.facts.base_rate * run.history.lr_scale);
  }
  return reason;
}

}  // namespace

GuardEvent warn(GuardEvent finding, std::string_view advice) {
  finding.action = GuardAction::warn;
  finding.message += fmt::format("\n  Training goes on. {}", advice);
  return finding;
}

GuardEvent stop(GuardEvent finding, std::string_view reason, std::string_view advice) {
  finding.action = GuardAction::stop;
  finding.message += fmt::format("\n  The {} guard stopped the run ({}): {}.\n  {}", name_of(finding.guard),
                                 finding.cause, reason, advice);
  return finding;
}

GuardEvent stop_as_told(GuardEvent finding, std::string_view advice) {
  const std::string reason = fmt::format("guards.{}.action is \"stop\"", name_of(finding.guard));
  return stop(std::move(finding), reason, advice);
}

GuardEvent roll_back(const Run& run, GuardEvent finding, std::string_view advice) {
  if (run.history.rollbacks >= run.options.max_rollbacks) {
    finding = stop(std::move(finding), why_no_rollback(run), advice);
    if (run.history.rollbacks > 0)
      finding.message += "\n  To start from step 0, with no rollbacks or cuts, add --fresh.";
    return finding;
  }
  finding.action = GuardAction::rollback;
  // Replicas are compared before each save, so after a mismatch every target is still sound.
  finding.to_step = cuts_rate(finding) ? run.state.healthy_step : run.state.step;
  finding.lr_scale = run.history.lr_scale / (cuts_rate(finding) ? rate_cut : 1);
  return finding;
}

GuardEvent settle(const Run& run, GuardEvent rollback, int64_t to_step) {
  const double rate = run.facts.base_rate * rollback.lr_scale.value();
  rollback.to_step = to_step;
  rollback.message += fmt::format("\n  Rolling back to step {} with the learning rate ", to_step);
  rollback.message += cuts_rate(rollback) ? fmt::format("cut from {:.6g} to {:.6g}.", rate * rate_cut, rate)
                                          : fmt::format("still at {:.6g}.", rate);
  return rollback;
}

}  // namespace guard

std::string action_line(const GuardEvent& event) {
  std::string line =
      fmt::format("step {}: {} ({}, {})", event.step, name_of(event.action), name_of(event.guard), event.cause);
  if (event.action != GuardAction::rollback) return line;
  line += fmt::format(" to step {}", event.to_step.value());
  if (!guard::cuts_rate(event)) return line;
  return line + fmt::format(", with the learning rate cut to {:.6g} times the config's", event.lr_scale.value());
}

}  // namespace lockstep
