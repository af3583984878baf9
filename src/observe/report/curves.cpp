#include <algorithm>
#include <cmath>
#include <set>

#include "observe/report/sections.hpp"
#include "observe/scores.hpp"

namespace lockstep::report {
namespace {

// `name` is "loss", or a metric's.
Curve evaluated(const History& run, std::string_view name) {
  Curve curve;
  for (const EvalEvent& evaluation : run.evaluations) {
    const std::optional<double> value = name == "loss" ? evaluation.loss : metric_in(evaluation, name);
    if (value && std::isfinite(*value)) curve.push_back({.x = static_cast<double>(evaluation.step), .y = *value});
  }
  return curve;
}

std::vector<Mark> marks_of(std::span<const History> runs) {
  std::vector<Mark> marks;
  for (size_t i = 0; i < runs.size(); ++i) std::ranges::copy(guard_marks(runs[i], i), std::back_inserter(marks));
  return marks;
}

Html loss_of_one(const History& run) {
  const Curve evaluation = evaluated(run, "loss");
  Chart chart{.title = "Loss", .marks = guard_marks(run, 0), .large = true};
  for (const Curve& curve : run.abandoned_losses) chart.lines.push_back({"rolled back", &curve, 0, Stroke::abandoned});
  chart.lines.push_back({"training", &run.loss, 0, Stroke::noisy});
  chart.lines.push_back({"evaluation", &evaluation, 1, Stroke::dotted});
  return draw(chart);
}

// One chart for each of several losses.
Html named_losses(std::span<const History> runs) {
  std::set<std::string> names;
  for (const History& run : runs) {
    for (const auto& [name, curve] : run.losses) names.insert(name);
  }
  Html charts;
  for (const std::string& name : names) {
    Chart chart{.title = "Loss: " + name};
    Curve evaluations;
    for (size_t i = 0; i < runs.size(); ++i) {
      const auto found = runs[i].losses.find(name);
      if (found != runs[i].losses.end())
        chart.lines.push_back({runs.size() == 1 ? "training" : runs[i].name, &found->second, i, Stroke::noisy});
    }
    if (runs.size() == 1) {
      for (const EvalEvent& evaluation : runs.front().evaluations) {
        const auto loss = std::ranges::find(evaluation.losses, name, &Metric::name);
        if (loss != evaluation.losses.end() && std::isfinite(loss->value))
          evaluations.push_back({.x = static_cast<double>(evaluation.step), .y = loss->value});
      }
      chart.lines.push_back({"evaluation", &evaluations, 1, Stroke::dotted});
    }
    charts += draw(chart);
  }
  return charts;
}

Html logged(std::span<const History> runs, Chart chart, Curve History::* curve, Stroke stroke) {
  for (size_t i = 0; i < runs.size(); ++i) chart.lines.push_back({runs[i].name, &(runs[i].*curve), i, stroke});
  return draw(chart);
}

Html scored(std::span<const History> runs, Chart chart, std::string_view name) {
  std::vector<Curve> all(runs.size());
  for (size_t i = 0; i < runs.size(); ++i) {
    all[i] = evaluated(runs[i], name);
    chart.lines.push_back({runs[i].name, &all[i], runs.size() == 1 ? 1 : i, Stroke::dotted});
  }
  // A lone point says no more than the figure at the top of the page.
  return std::ranges::any_of(all, [](const Curve& curve) { return curve.size() > 1; }) ? draw(chart) : Html{};
}

}  // namespace

Html curves(std::span<const History> runs) {
  Html charts;
  if (runs.size() == 1) {
    charts += loss_of_one(runs.front());
  } else {
    charts +=
        logged(runs, {.title = "Training loss", .marks = marks_of(runs), .large = true}, &History::loss, Stroke::noisy);
    charts += scored(runs, {.title = "Evaluation loss"}, "loss");
  }
  charts += named_losses(runs);
  for (const std::string& name : metric_names(runs)) {
    const MetricStyle style = style_of(name);
    const Scale scale = style.is_fraction ? Scale::linear : Scale::automatic;
    charts += scored(runs, {.title = fmt::format("Evaluation {}", style.label), .scale = scale}, name);
  }
  charts += logged(runs, {.title = "Learning rate", .scale = Scale::from_zero}, &History::lr, Stroke::plain);
  charts += logged(runs, {.title = "Gradient norm"}, &History::grad_norm, Stroke::noisy);
  charts += logged(runs, {.title = "Samples per second", .scale = Scale::from_zero}, &History::samples_per_second,
                   Stroke::noisy);
  if (charts.empty()) return {};
  return section("Curves",
                 "By step, over the global batch. Faint lines are the logged values, and bold ones their running "
                 "median. A spike between logged steps shows only as a guard's mark.",
                 html("<div class='charts'>{}</div>", charts));
}

}  // namespace lockstep::report
