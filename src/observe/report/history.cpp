#include "observe/report/history.hpp"

#include <nlohmann/json.hpp>

#include <algorithm>
#include <cmath>
#include <fstream>
#include <limits>

#include "lockstep/core/json_count.hpp"
#include "lockstep/observe/metrics_file.hpp"
#include "observe/restart_json.hpp"
#include "observe/scores.hpp"

namespace lockstep::report {
namespace {

namespace fs = std::filesystem;

constexpr size_t most_abandoned = 8;

double number_at(const Json& object, const char* key) {
  const auto found = object.find(key);
  return found != object.end() && found->is_number() ? found->get<double>() : std::numeric_limits<double>::quiet_NaN();
}

const Json& list_at(const Json& object, const char* key) {
  static const Json none = Json::array();
  return object.contains(key) ? object.at(key) : none;
}

template <typename Enum>
Enum enum_at(const Json& object, const char* key, Enum last) {
  for (int value = 0; value < static_cast<int>(last); ++value) {
    if (object.at(key) == name_of(static_cast<Enum>(value))) return static_cast<Enum>(value);
  }
  return last;
}

void add(Curve& curve, int64_t step, double value) {
  if (std::isfinite(value)) curve.push_back({.x = static_cast<double>(step), .y = value});
}

// Returns what it cuts off.
Curve cut_after(Curve& curve, int64_t step) {
  const auto first = std::ranges::upper_bound(curve, static_cast<double>(step), {}, &Point::x);
  Curve tail(first, curve.end());
  curve.erase(first, curve.end());
  return tail;
}

std::vector<Metric> losses_in(const Json& line) {
  std::vector<Metric> losses;
  const Json& named = list_at(line, "losses");
  for (const auto& entry : named.items())
    losses.push_back({.name = entry.key(), .value = number_at(named, entry.key().c_str())});
  return losses;
}

EvalEvent evaluation_in(const Json& line) {
  EvalEvent evaluation{.step = count_in(line.at("step")),
                       .samples = count_in(line.at("samples")),
                       .loss = number_at(line, "loss"),
                       .losses = losses_in(line)};
  for (const auto& entry : line.items()) {
    const std::string& key = entry.key();
    const bool is_number = entry.value().is_number() || entry.value().is_null();
    if (!is_number || key == "step" || key == "samples" || key == "loss") continue;
    evaluation.metrics.push_back({.name = key, .value = number_at(line, key.c_str())});
  }
  for (const Json& one : list_at(line, "classes")) {
    evaluation.classes.push_back({.name = one.at("name"),
                                  .samples = count_in(one.at("samples")),
                                  .predicted = count_in(one.at("predicted")),
                                  .precision = number_at(one, "precision"),
                                  .recall = number_at(one, "recall")});
  }
  for (const Json& row : list_at(line, "confusion")) {
    std::vector<int64_t>& counts = evaluation.confusion.emplace_back();
    for (const Json& count : row) counts.push_back(count_in(count));
  }
  return evaluation;
}

GuardEvent guard_event_in(const Json& line) {
  GuardEvent event{.step = count_in(line.at("step")),
                   .guard = enum_at(line, "guard", GuardKind::audit),
                   .action = enum_at(line, "action", GuardAction::stop),
                   .cause = line.value("cause", ""),
                   .message = line.value("message", "")};
  if (line.contains("to_step")) event.to_step = count_in(line.at("to_step"));
  return event;
}

class MetricsReader {
 public:
  explicit MetricsReader(History& history) : run_(history) {}

  void take(const std::string& kind, int64_t step, const Json& line) {
    if (kind == "step") {
      run_.last_step = step;
      add(run_.loss, step, number_at(line, "loss"));
      for (const Metric& loss : losses_in(line)) add(run_.losses[loss.name], step, loss.value);
      add(run_.lr, step, number_at(line, "lr"));
      add(run_.grad_norm, step, number_at(line, "grad_norm"));
      add(run_.samples_per_second, step, 1000 * number_at(line, "samples") / number_at(line, "step_ms"));
    } else if (kind == "eval") {
      run_.evaluations.push_back(evaluation_in(line));
    } else if (kind == "guard") {
      take(guard_event_in(line));
    } else if (kind == "start") {
      restart(step, line);
    } else if (kind == "restart") {
      run_.restarts.push_back(restart_in(line));
    } else if (kind == "end") {
      run_.end = {.step = step,
                  .status = enum_at(line, "status", RunStatus::failed),
                  .verdict = enum_at(line, "verdict", Verdict::diverged),
                  .summary = line.value("summary", "")};
    }
  }

 private:
  // Returns the losses that are voided.
  Curve rewind(int64_t step) {
    run_.last_step = step;
    std::erase_if(run_.evaluations, [&](const EvalEvent& evaluation) { return evaluation.step > step; });
    for (Curve* curve : {&run_.lr, &run_.grad_norm, &run_.samples_per_second}) cut_after(*curve, step);
    for (auto& [name, curve] : run_.losses) cut_after(curve, step);
    return cut_after(run_.loss, step);
  }

  void take(const GuardEvent& event) {
    run_.guard_events.push_back(event);
    const std::optional<int64_t> kept = rewinds_to(event);
    if (!kept) return;
    lasting_events_ = std::ssize(run_.guard_events);
    Curve abandoned = rewind(*kept);
    if (!run_.loss.empty()) abandoned.insert(abandoned.begin(), run_.loss.back());
    if (run_.abandoned_losses.size() == most_abandoned) run_.abandoned_losses.erase(run_.abandoned_losses.begin());
    run_.abandoned_losses.push_back(std::move(abandoned));
  }

  void restart(int64_t step, const Json& line) {
    run_.start = {.ranks = static_cast<int>(count_in(line.at("ranks"))),
                  .device = line.at("device"),
                  .precision = line.at("precision"),
                  .parameters = count_in(line.at("parameters")),
                  .train_samples = count_in(line.at("train_samples")),
                  .step = step,
                  .total_steps = line.contains("total_steps") ? count_in(line.at("total_steps")) : 0};
    ++run_.jobs;
    run_.end.reset();
    rewind(step);
    auto& events = run_.guard_events;
    const auto voided = [&](const GuardEvent& event) { return event.step > step; };
    events.erase(std::remove_if(events.begin() + lasting_events_, events.end(), voided), events.end());
  }

  History& run_;
  ptrdiff_t lasting_events_ = 0;  ///< A rollback outlives a restart, and so do the events that led to it.
};

class DetailsReader {
 public:
  explicit DetailsReader(History& history) : run_(history) {}

  void take(const std::string& kind, int64_t step, const Json& line) {
    if (kind == "details") {
      for (const Json& layer : list_at(line, "layers")) take_layer(step, layer);
      if (line.contains("ranks")) take_ranks(step, line.at("ranks"));
    } else if (kind == "eval") {
      if (!run_.evaluations.empty() && run_.evaluations.back().step == step)
        run_.evaluations.back() = evaluation_in(line);
    } else {
      timed_up_to_ = line.contains("to_step") ? count_in(line.at("to_step")) : step;
      for (LayerHistory& layer : run_.layers) {
        for (Curve* curve : {&layer.grad_norm, &layer.dead_fraction}) cut_after(*curve, timed_up_to_);
      }
      if (kind == "start") timed_steps_ = 0;
    }
  }

 private:
  void take_layer(int64_t step, const Json& layer) {
    const auto [entry, is_new] = places_.emplace(layer.at("name"), run_.layers.size());
    if (is_new) run_.layers.push_back({.name = entry->first});
    add(run_.layers[entry->second].grad_norm, step, number_at(layer, "grad_norm"));
    add(run_.layers[entry->second].dead_fraction, step, number_at(layer, "dead_share"));
  }

  // Each line gives the means since the one before, so it counts by the steps between them.
  void take_ranks(int64_t step, const Json& ranks) {
    const auto steps = static_cast<double>(std::max<int64_t>(step - std::exchange(timed_up_to_, step), 1));
    timed_steps_ += steps;
    run_.ranks.resize(ranks.size());
    for (size_t rank = 0; rank < ranks.size(); ++rank) {
      const auto blend = [&](double& mean, const char* key) {
        mean = std::lerp(mean, ranks.at(rank).at(key).get<double>(), steps / timed_steps_);
      };
      blend(run_.ranks[rank].data_ms, "data_ms");
      blend(run_.ranks[rank].compute_ms, "compute_ms");
      blend(run_.ranks[rank].wait_ms, "wait_ms");
    }
  }

  History& run_;
  std::map<std::string, size_t> places_;
  int64_t timed_up_to_ = 0;
  double timed_steps_ = 0;
};

template <typename Reader>
void read_lines(const fs::path& path, Reader reader) {
  std::ifstream file(path);
  for (std::string text; std::getline(file, text);) {
    try {
      const Json line = Json::parse(text);
      reader.take(line.at("event"), count_in(line.at("step")), line);
    } catch (const Json::exception&) {  // NOLINT(bugprone-empty-catch): the other lines still make a report.
    }
  }
}

void flatten(const Json& value, const std::string& key, std::map<std::string, std::string>& settings) {
  if (value.is_object()) {
    for (const auto& entry : value.items())
      flatten(entry.value(), (key.empty() ? "" : key + ".") + entry.key(), settings);
  } else if (value.is_array() && !value.empty() && value.front().is_object()) {
    for (size_t i = 0; i < value.size(); ++i) flatten(value[i], fmt::format("{}[{}]", key, i), settings);
  } else {
    settings[key] = value.dump();
  }
}

void read_config(const fs::path& path, History& history) {
  constexpr size_t most_bytes = 64 << 20;
  try {
    history.config = read_file(path, most_bytes, ExitCode::storage);
    flatten(parse_json(history.config, path.string()), "", history.settings);
  } catch (const Error&) {
    return;  // Metrics that were copied without it are still worth a report.
  }
}

}  // namespace

std::vector<std::string> metric_names(std::span<const History> runs) {
  // Each gets a chart and a column, and the file may have come from anywhere.
  constexpr size_t most_metrics = 32;
  std::vector<std::string> names;
  for (const History& run : runs) {
    for (const EvalEvent& evaluation : run.evaluations) {
      for (const Metric& metric : evaluation.metrics) {
        if (names.size() < most_metrics && std::ranges::count(names, metric.name) == 0) names.push_back(metric.name);
      }
    }
  }
  return names;
}

History read_history(const fs::path& run) {
  History history;
  read_config(run / "config.json", history);
  read_lines(run / MetricsFile::name, MetricsReader(history));
  read_lines(run / DetailsFile::name, DetailsReader(history));
  if (history.end) history.last_step = history.end->step;
  return history;
}

}  // namespace lockstep::report
