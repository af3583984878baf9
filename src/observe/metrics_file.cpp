#include "lockstep/observe/metrics_file.hpp"

#include <fcntl.h>
#include <unistd.h>

#include <nlohmann/json.hpp>

#include "lockstep/core/json.hpp"
#include "lockstep/core/text.hpp"
#include "lockstep/observe/slow_paths.hpp"
#include "observe/append.hpp"
#include "observe/restart_json.hpp"
#include "observe/scores.hpp"

namespace lockstep {
namespace {

template <typename T>
void put_if_known(Json& line, const char* key, const std::optional<T>& value) {
  if (value) line[key] = *value;
}

void put_losses(Json& line, const std::vector<Metric>& losses) {
  for (const Metric& loss : losses) line["losses"][loss.name] = loss.value;
}

Json to_json(const StartEvent& start) {
  Json line{{"event", "start"},
            {"ranks", start.ranks},
            {"device", start.device},
            {"precision", start.precision},
            {"parameters", start.parameters},
            {"train_samples", start.train_samples},
            {"step", start.step},
            {"total_steps", start.total_steps},
            {"slow_paths", slow_paths_json(start.slow_paths)}};
  if (!start.losses.empty()) line["losses"] = start.losses;
  return line;
}

Json to_json(const StepEvent& step) {
  Json line{{"event", "step"},
            {"step", step.step},
            {"epoch", step.epoch},
            {"loss", step.loss},
            {"rank_loss", step.rank_loss},
            {"lr", step.lr},
            {"grad_norm", step.grad_norm},
            {"samples", step.samples},
            {"targets", step.targets},
            {"step_ms", step.step_ms}};
  put_losses(line, step.losses);
  return line;
}

Json to_json(const EvalEvent& evaluation) {
  Json line{{"event", "eval"}, {"step", evaluation.step}, {"samples", evaluation.samples}, {"loss", evaluation.loss}};
  put_losses(line, evaluation.losses);
  for (const Metric& metric : evaluation.metrics) line[metric.name] = metric.value;
  for (const ClassScore& score : evaluation.classes) {
    line["classes"].push_back({{"name", score.name},
                               {"samples", score.samples},
                               {"predicted", score.predicted},
                               {"precision", score.precision},
                               {"recall", score.recall}});
  }
  if (!evaluation.confusion.empty()) line["confusion"] = evaluation.confusion;
  return line;
}

Json to_json(const GuardEvent& guard) {
  Json line{{"event", "guard"},
            {"step", guard.step},
            {"guard", name_of(guard.guard)},
            {"action", name_of(guard.action)},
            {"cause", guard.cause},
            {"message", guard.message}};
  put_if_known(line, "rank", guard.rank);
  put_if_known(line, "host", guard.host);
  put_if_known(line, "tensor", guard.tensor);
  if (!guard.sample_ids.empty()) line["sample_ids"] = guard.sample_ids;
  put_if_known(line, "to_step", guard.to_step);
  put_if_known(line, "lr_scale", guard.lr_scale);
  return line;
}

Json to_json(const CheckpointEvent& checkpoint) {
  return {{"event", "checkpoint"}, {"step", checkpoint.step}, {"path", checkpoint.path}};
}

Json to_json(const RestartEvent& restart) { return restart_json(restart); }

Json to_json(const EndEvent& end) {
  return {{"event", "end"},
          {"step", end.step},
          {"status", name_of(end.status)},
          {"verdict", name_of(end.verdict)},
          {"summary", end.summary}};
}

Json to_json(const Details& details) {
  Json line{{"event", "details"}, {"step", details.step}};
  for (const LayerDetails& layer : details.layers) {
    Json& entry = line["layers"].emplace_back(Json{{"name", layer.name}});
    put_if_known(entry, "grad_norm", layer.grad_norm);
    put_if_known(entry, "dead_share", layer.dead_fraction);
  }
  for (const RankTimes& rank : details.ranks) {
    line["ranks"].push_back({{"data_ms", rank.data_ms}, {"compute_ms", rank.compute_ms}, {"wait_ms", rank.wait_ms}});
  }
  return line;
}

Json to_json(const Notice& /*notice*/) { return {}; }

size_t length_of_whole_lines(const std::filesystem::path& path) {
  const MappedFile file(path, ExitCode::storage);
  size_t length = file.bytes().size();
  while (length > 0 && file.bytes()[length - 1] != std::byte{'\n'}) --length;
  return length;
}

File open_for_lines(const std::filesystem::path& path) {
  File file(path, O_WRONLY | O_CREAT | O_APPEND, ExitCode::storage);
  const size_t whole = length_of_whole_lines(path);
  if (whole < file.size() && ::ftruncate(file.descriptor(), static_cast<off_t>(whole)) != 0) file.fail_to("mend");
  return file;
}

std::optional<int64_t> step_of_final_end(const std::filesystem::path& path) try {
  const MappedFile file(path, ExitCode::storage);
  std::string_view text(reinterpret_cast<const char*>(file.bytes().data()), file.bytes().size());
  if (text.empty()) return std::nullopt;
  text.remove_suffix(1);
  const Json line = Json::parse(text.substr(text.rfind('\n') + 1));
  return line.at("event") == "end" ? std::optional(count_in(line.at("step"))) : std::nullopt;
} catch (const Json::exception&) {
  return std::nullopt;
}

// The event's evaluation, if its table of classes would swamp the lines around it.
std::optional<EvalEvent> if_bulky(const RunEvent& event) {
  constexpr size_t most_classes = 32;
  const auto* evaluation = std::get_if<EvalEvent>(&event);
  return evaluation != nullptr && evaluation->classes.size() > most_classes ? std::optional(*evaluation) : std::nullopt;
}

}  // namespace

std::string to_json_line(const RunEvent& event) {
  const Json line = std::visit([](const auto& record) { return to_json(record); }, event);
  if (line.is_null()) return "";
  // A path need not be valid UTF-8.
  const auto dump = [&](bool ascii) { return line.dump(-1, ' ', ascii, Json::error_handler_t::replace) + "\n"; };
  // JSON lets the control codes from U+007F to U+009F stand as they are, and `eval` prints this line.
  const std::string readable = dump(false);
  return printable(readable) == readable ? readable : dump(true);
}

MetricsFile::MetricsFile(const std::filesystem::path& path)
    : file_(open_for_lines(path)), earlier_end_(step_of_final_end(path)) {}

// One write for each line, so that lines from two threads cannot mix.
void MetricsFile::publish(const RunEvent& event) {
  if (std::optional<EvalEvent> evaluation = if_bulky(event)) {
    evaluation->classes.clear();
    evaluation->confusion.clear();
    append_whole(file_, to_json_line(*evaluation));
  } else if (!std::holds_alternative<Details>(event)) {
    append_whole(file_, to_json_line(event));
  }
}

DetailsFile::DetailsFile(const std::filesystem::path& path) : file_(open_for_lines(path)) {}

void DetailsFile::publish(const RunEvent& event) {
  if (std::holds_alternative<Details>(event) || rewinds_to(event)) {
    append_whole(file_, to_json_line(event));
  } else if (std::holds_alternative<EvalEvent>(event)) {
    bulky_evaluation_ = if_bulky(event);
  } else if (std::holds_alternative<EndEvent>(event) && bulky_evaluation_) {
    append_whole(file_, to_json_line(*bulky_evaluation_));
  }
}

}  // namespace lockstep
