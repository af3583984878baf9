#include "observe/scores.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <cmath>

namespace lockstep {

std::string MetricStyle::format(double value) const {
  return is_fraction ? fmt::format("{:.4f}", value) : fmt::format("{:#.5g}", value);
}

MetricStyle style_of(std::string_view name) {
  struct Share {
    std::string_view name;
    std::string_view label;
  };
  constexpr auto shares = std::to_array<Share>({{"accuracy", "accuracy"},
                                                {"top5_accuracy", "top-5"},
                                                {"macro_f1", "macro F1"},
                                                {"pr_auc", "PR-AUC"},
                                                {"mrr", "MRR"}});
  for (const Share& share : shares) {
    if (share.name == name) return {.label = share.label, .is_fraction = true};
  }
  return {.label = name};
}

std::optional<double> metric_in(const EvalEvent& evaluation, std::string_view name) {
  const auto found = std::ranges::find(evaluation.metrics, name, &Metric::name);
  return found != evaluation.metrics.end() ? std::optional(found->value) : std::nullopt;
}

std::vector<ClassScore> classes_to_show(std::vector<ClassScore> classes, size_t most) {
  if (classes.size() <= most) return classes;
  std::ranges::stable_sort(classes, {}, [](const ClassScore& one) { return std::isnan(one.recall) ? 2 : one.recall; });
  classes.resize(most);
  return classes;
}

std::optional<int64_t> rewinds_to(const RunEvent& event) {
  if (const auto* start = std::get_if<StartEvent>(&event)) return start->step;
  const auto* guard = std::get_if<GuardEvent>(&event);
  return guard != nullptr && guard->action == GuardAction::rollback ? guard->to_step : std::nullopt;
}

}  // namespace lockstep
