#include "guard/skips.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <limits>
#include <utility>

#include "guard/response.hpp"
#include "lockstep/core/text.hpp"

namespace lockstep::guard {
namespace {

constexpr int64_t share_window = 200;
constexpr size_t most_named_samples = 8;
constexpr std::string_view bad_input = "bad_input";
constexpr std::string_view rate_advice =
    "Lower optimizer.lr, add schedule.warmup_steps or train.clip_grad_norm, and see that the data is normalised.";

std::string advice_for(const GuardEvent& finding) {
  if (finding.cause == bad_input) return "Mend or remove those samples; their ids count from 0, in file order.";
  if (finding.guard == GuardKind::nonfinite) return std::string(rate_advice);
  return fmt::format("{} If such leaps are normal for this data, raise guards.spike.factor.", rate_advice);
}

std::string on_rank(const std::optional<int>& rank) { return rank ? fmt::format(" on rank {}", *rank) : ""; }

// The first parameter whose gradient is not finite, or else the one with the largest.
std::string worst_gradient(const Run& run, const StepReport& report) {
  const auto size = [](double norm) { return std::isnan(norm) ? std::numeric_limits<double>::infinity() : norm; };
  const auto worst = std::ranges::max_element(report.tensor_grad_norms, {}, size);
  return run.facts.parameters.at(worst - report.tensor_grad_norms.begin()).name;
}

// The rank whose loss is ten times that of every other.
std::optional<int> rank_that_stands_out(const StepReport& report) {
  for (int rank = 0; report.ranks.size() > 1 && rank < std::ssize(report.ranks); ++rank) {
    const auto dwarfed = [&](const RankReport& other) { return std::abs(other.loss) * 10 < report.ranks[rank].loss; };
    if (std::ranges::count_if(report.ranks, dwarfed) + 1 == std::ssize(report.ranks)) return rank;
  }
  return std::nullopt;
}

std::optional<int> first_nonfinite_rank(const StepReport& report) {
  const auto found = std::ranges::find_if(report.ranks, &RankReport::nonfinite);
  return found == report.ranks.end() ? std::nullopt : std::optional<int>(found - report.ranks.begin());
}

// Of several, it names the first that is not finite, or else the largest.
std::string worst_loss(const Run& run, const StepReport& report) {
  if (report.losses.empty()) return "loss";
  const auto size = [](const std::optional<double>& loss) {
    return std::isnan(loss.value_or(0)) ? std::numeric_limits<double>::infinity() : std::abs(loss.value_or(0));
  };
  const auto worst = std::ranges::max_element(report.losses, {}, size);
  return "loss " + quote(run.facts.losses.at(worst - report.losses.begin()));
}

// A sentence that starts a line, or nothing.
std::string describe_batch(const Diagnosis& diagnosis) {
  constexpr size_t most_listed = 4 * most_named_samples;
  std::vector<std::string> places = diagnosis.other_places;
  if (places.empty()) return "";
  if (places.size() > most_listed) {
    places.resize(most_listed);
    places.push_back(fmt::format("{} more", diagnosis.other_places.size() - most_listed));
  }
  return fmt::format("\n  The batch is from {}.", join_words(places));
}

GuardEvent found_by(GuardKind guard, const StepReport& report, const Diagnosis& diagnosis) {
  return {.step = report.step,
          .guard = guard,
          .rank = diagnosis.rank,
          .tensor = diagnosis.tensor,
          .sample_ids = diagnosis.sample_ids};
}

// What follows a skip, if it is one too many.
std::optional<GuardEvent> escalate(const Run& run, const GuardEvent& finding) {
  const SkipState& skips = run.state.skips;
  const std::string in_a_row =
      fmt::format("{} in a row had to be skipped (guards.max_skips)", count_of(run.options.max_skips, "step"));
  if (skips.input_faults >= run.options.max_skips) return stop(finding, in_a_row, advice_for(finding));
  if (skips.model_faults >= run.options.max_skips) {
    if (run.state.updates == 0) {
      return stop(finding, in_a_row,
                  "No weight has been updated yet, so the learning rate is not to blame. Look at the scale of the data "
                  "and of the initial weights.");
    }
    // Weights on which every step fails have stalled too.
    if (run.options.stall == GuardPolicy::stop) {
      return stop(finding, in_a_row + R"(, so it has stalled, and guards.stall.action is "stop")", advice_for(finding));
    }
    GuardEvent lasting = finding;
    lasting.message += fmt::format("\n  {}.", in_a_row);
    return roll_back(run, lasting, advice_for(finding));
  }
  // The margin keeps a product such as 0.145 × 200 from falling short of the whole number that it stands for.
  if (static_cast<double>(skips.recent_steps.size()) > (run.options.max_skip_share * share_window) + 1e-9) {
    return stop(
        finding,
        fmt::format("{} of the last {} steps had to be skipped, which is more than guards.max_skip_share allows",
                    skips.recent_steps.size(), std::min(share_window, finding.step)),
        advice_for(finding));
  }
  return std::nullopt;
}

}  // namespace

std::string describe_bad_samples(const Diagnosis& diagnosis) {
  const std::vector<int64_t>& ids = diagnosis.sample_ids;
  const auto with_place = [](int64_t id, const std::string& place) {
    return place.empty() ? std::to_string(id) : fmt::format("{} ({})", id, place);
  };
  const std::string sample = "sample " + with_place(ids[0], diagnosis.place) + on_rank(diagnosis.rank);
  const std::string first =
      diagnosis.fails_alone
          ? sample + " does that by itself, and others do not."
          : fmt::format("the {} of {} holds {}.", diagnosis.tensor.value_or("input"), sample,
                        std::isnan(diagnosis.bad_value) ? "a NaN" : fmt::format("{:.6g}", diagnosis.bad_value));
  std::vector<std::string> others;
  for (size_t i = 1; i < std::min(ids.size(), most_named_samples); ++i) {
    others.push_back(with_place(ids[i], i <= diagnosis.other_places.size() ? diagnosis.other_places[i - 1] : ""));
  }
  if (ids.size() > most_named_samples) others.push_back(fmt::format("{} more", ids.size() - most_named_samples));
  return others.empty() ? first : fmt::format("{} Also bad: {}.", first, join_words(others));
}

GuardEvent nonfinite_finding(const Run& run, const StepReport& report, const Diagnosis& diagnosis) {
  GuardEvent finding = found_by(GuardKind::nonfinite, report, diagnosis);
  if (!finding.rank) finding.rank = first_nonfinite_rank(report);
  if (!finding.tensor) finding.tensor = worst_gradient(run, report);
  const bool in_loss = !std::isfinite(report.loss);
  finding.message = fmt::format("the {} is {} at step {}.\n  Cause: ", in_loss ? worst_loss(run, report) : "gradient",
                                std::isnan(in_loss ? report.loss : report.grad_norm) ? "NaN" : "infinite", report.step);
  if (diagnosis.sample_ids.empty()) {
    finding.cause = "overflow";
    finding.message += fmt::format("the data is sound, but {}{} went bad{}.",
                                   diagnosis.tensor ? "" : "the gradient of ", *finding.tensor, on_rank(finding.rank));
    if (!diagnosis.op.empty()) finding.message += " " + diagnosis.op;
    finding.message += describe_batch(diagnosis);
  } else {
    finding.cause = bad_input;
    finding.message += describe_bad_samples(diagnosis);
  }
  return finding;
}

GuardEvent spike_finding(const Run& run, const StepReport& report, const Level& usual, const Diagnosis& diagnosis) {
  GuardEvent finding = found_by(GuardKind::spike, report, diagnosis);
  const bool in_loss = std::isinf(report.loss) || report.loss * usual.grad_norm >= report.grad_norm * usual.loss;
  const char* loss = report.losses.empty() ? "loss" : "total size of the losses";
  finding.cause = in_loss ? "loss" : "grad_norm";
  finding.message =
      fmt::format("the {} leapt to {:.4g} at step {}, from a usual {:.4g} or less.", in_loss ? loss : "gradient norm",
                  in_loss ? report.loss : report.grad_norm, report.step, in_loss ? usual.loss : usual.grad_norm);
  if (!diagnosis.sample_ids.empty()) {
    finding.cause = bad_input;
    finding.message += "\n  Cause: " + describe_bad_samples(diagnosis);
  } else {
    finding.rank = rank_that_stands_out(report);
    finding.tensor = worst_gradient(run, report);
    if (finding.rank) finding.message += fmt::format(" The loss of rank {} stands out.", *finding.rank);
    if (!in_loss) finding.message += fmt::format(" The largest gradient is that of {}.", *finding.tensor);
    finding.message += describe_batch(diagnosis);
  }
  return finding;
}

GuardEvents answer_bad_step(Run& run, GuardPolicy policy, const GuardEvent& finding) {
  SkipState& skips = run.state.skips;
  ++(finding.cause == bad_input ? skips.input_faults : skips.model_faults);
  if (policy == GuardPolicy::off) return {};
  if (policy == GuardPolicy::stop) return {stop_as_told(finding, advice_for(finding))};
  if (policy == GuardPolicy::warn) {
    if (skips.input_faults + skips.model_faults > 1) return {};
    return {warn(finding, advice_for(finding))};
  }

  std::erase_if(skips.recent_steps, [&](int64_t step) { return step <= finding.step - share_window; });
  skips.recent_steps.push_back(finding.step);
  GuardEvents events{finding};
  events[0].action = GuardAction::skip;
  events[0].message += " The step is skipped.";
  if (const std::optional<GuardEvent> more = escalate(run, finding)) events.push_back(*more);
  return events;
}

GuardEvents answer_clipped_step(Run& run, GuardEvent finding, double clipped_to) {
  constexpr size_t most_warnings = 5;
  SpikeState& spike = run.state.spike;
  ++spike.clipped_steps;
  const int64_t sample = finding.sample_ids.empty() ? -1 : finding.sample_ids.front();
  if (spike.named_samples.size() >= most_warnings || std::ranges::count(spike.named_samples, sample) > 0) return {};
  spike.named_samples.push_back(sample);
  finding.action = GuardAction::warn;
  finding.message += fmt::format(
      "\n  The model is sound on other samples, so it trains on these, with a gradient norm of at most {:.3g}.",
      clipped_to);
  return {finding};
}

GuardEvents warn_of_clipped_targets(Run& run) {
  const Diagnosis& targets = run.facts.clipped_targets;
  if (targets.sample_ids.empty() || std::exchange(run.state.spike.named_clipped_targets, true)) return {};
  return {{.step = run.state.step,
           .guard = GuardKind::spike,
           .action = GuardAction::warn,
           .cause = std::string(bad_input),
           .message = describe_bad_samples(targets) +
                      "\n  That is over 100 times as far out as any other, so training clips it to their range. "
                      "Correct it if it is a typing error.",
           .tensor = targets.tensor,
           .sample_ids = targets.sample_ids}};
}

GuardEvents answer_bad_weights(const Run& run, const Diagnosis& diagnosis) {
  const GuardEvent finding{.step = run.state.step,
                           .guard = GuardKind::nonfinite,
                           .cause = "overflow",
                           .message = fmt::format("the update of step {} made {} NaN or infinite.", run.state.step,
                                                  diagnosis.tensor.value_or("a weight")),
                           .tensor = diagnosis.tensor};
  if (run.options.nonfinite == GuardPolicy::recover) return {roll_back(run, finding, rate_advice)};
  if (run.options.nonfinite == GuardPolicy::stop) return {stop_as_told(finding, rate_advice)};
  if (run.options.nonfinite == GuardPolicy::warn) return {warn(finding, rate_advice)};
  return {};
}

}  // namespace lockstep::guard
