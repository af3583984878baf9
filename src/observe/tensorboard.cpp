#include "lockstep/observe/tensorboard.hpp"

#include <fcntl.h>

#include <algorithm>
#include <charconv>
#include <chrono>
#include <cmath>
#include <set>

#include "observe/append.hpp"
#include "observe/protobuf.hpp"
#include "observe/scores.hpp"
#include "observe/tfrecord.hpp"

namespace lockstep {
namespace {

// The fields' numbers in TensorFlow's event.proto, summary.proto and tensor.proto.
namespace field {
constexpr uint32_t wall_time = 1, step = 2, file_version = 3, summary = 5, session_log = 7;  // Event
constexpr uint32_t value = 1;                                                                // Summary
constexpr uint32_t tag = 1, simple_value = 2, tensor = 8;                                    // Value
constexpr uint32_t status = 1;                                                               // SessionLog
constexpr uint32_t dtype = 1;                                                                // TensorProto
}  // namespace field
constexpr int session_start = 1;
constexpr int float_dtype = 1;

constexpr std::string_view file_prefix = "events.out.tfevents.";
constexpr std::string_view file_suffix = ".lockstep";

double unix_time() {
  return std::chrono::duration<double>(std::chrono::system_clock::now().time_since_epoch()).count();
}

// An Event with one more field.
std::string event_with(int64_t step, uint32_t kind, const std::string& content) {
  std::string event;
  protobuf::add_double(event, field::wall_time, unix_time());
  protobuf::add_integer(event, field::step, step);
  protobuf::add_bytes(event, kind, content);
  return event;
}

// What is null in metrics.jsonl is left out.
void add_scalar(std::string& summary, const std::string& tag, double number) {
  if (!std::isfinite(number)) return;
  std::string value;
  protobuf::add_bytes(value, field::tag, tag);
  protobuf::add_float(value, field::simple_value, static_cast<float>(number));
  protobuf::add_bytes(summary, field::value, value);
}

// A tensor that holds no number. No chart shows it.
void add_blank(std::string& summary, const std::string& tag) {
  std::string tensor;
  protobuf::add_integer(tensor, field::dtype, float_dtype);
  std::string value;
  protobuf::add_bytes(value, field::tag, tag);
  protobuf::add_bytes(value, field::tensor, tensor);
  protobuf::add_bytes(summary, field::value, value);
}

std::string summary_of(const StepEvent& step) {
  std::string summary;
  add_scalar(summary, "train/loss", step.loss);
  for (const Metric& loss : step.losses) add_scalar(summary, "train/losses/" + loss.name, loss.value);
  add_scalar(summary, "train/lr", step.lr);
  add_scalar(summary, "train/grad_norm", step.grad_norm);
  add_scalar(summary, "train/samples_per_second", 1000 * static_cast<double>(step.samples) / step.step_ms);
  add_scalar(summary, "train/step_ms", step.step_ms);
  // Under a heading of their own, since each is the mean over one rank's shard alone.
  for (size_t rank = 0; rank < step.rank_loss.size(); ++rank) {
    add_scalar(summary, fmt::format("rank_loss/rank_{}", rank), step.rank_loss[rank]);
  }
  return summary;
}

std::string summary_of(const EvalEvent& evaluation) {
  std::string summary;
  add_scalar(summary, "eval/loss", evaluation.loss);
  for (const Metric& loss : evaluation.losses) add_scalar(summary, "eval/losses/" + loss.name, loss.value);
  for (const Metric& metric : evaluation.metrics) add_scalar(summary, "eval/" + metric.name, metric.value);
  return summary;
}

// Files are read in the order of their names, so the new one is named later than all, whatever the clocks have said.
std::filesystem::path next_file_in(const std::filesystem::path& folder) {
  std::error_code failure;
  std::filesystem::create_directory(folder, failure);
  if (failure) fail(ExitCode::storage, "cannot make {}: {}", folder.string(), failure.message());
  auto second = static_cast<uint64_t>(unix_time());
  for (const auto& entry : std::filesystem::directory_iterator(folder, failure)) {
    const std::string name = entry.path().filename();
    uint64_t taken = 0;
    if (name.starts_with(file_prefix)) {
      std::from_chars(name.data() + file_prefix.size(), name.data() + name.size(), taken);
    }
    second = std::max(second, taken + 1);
  }
  return folder / fmt::format("{}{:010}{}", file_prefix, second, file_suffix);
}

}  // namespace

// Never an older file: a job that was killed may have left half a record, past which no reader goes.
TensorBoardFile::TensorBoardFile(const std::filesystem::path& folder)
    : file_(next_file_in(folder), O_WRONLY | O_CREAT | O_EXCL | O_APPEND, ExitCode::storage) {
  std::set<std::filesystem::path> earlier;
  std::error_code unreadable;
  for (const auto& entry : std::filesystem::directory_iterator(folder, unreadable)) {
    if (entry.path().extension() == file_suffix && entry.is_regular_file(unreadable)) earlier.insert(entry.path());
  }
  for (const std::filesystem::path& path : earlier) {
    const MappedFile file(path, ExitCode::storage);
    std::string_view rest(reinterpret_cast<const char*>(file.bytes().data()), file.bytes().size());
    while (const std::optional<std::string_view> event = tfrecord::take(rest)) follow(*event);
  }
  write(event_with(0, field::file_version, "brain.Event:2"));
}

void TensorBoardFile::publish(const RunEvent& event) {
  if (const auto* step = std::get_if<StepEvent>(&event)) {
    write(event_with(step->step, field::summary, summary_of(*step)));
  } else if (const auto* evaluation = std::get_if<EvalEvent>(&event)) {
    write(event_with(evaluation->step, field::summary, summary_of(*evaluation)));
  } else if (const std::optional<int64_t> kept = rewinds_to(event)) {
    rewind_to(*kept);
  }
}

void TensorBoardFile::follow(std::string_view event) {
  int64_t step = 0;
  for (const protobuf::Field& part : protobuf::fields_of(event)) {
    if (part.number == field::step) step = part.integer;
    if (part.number != field::summary) continue;
    for (const protobuf::Field& value : protobuf::fields_of(part.bytes)) {
      const std::vector<protobuf::Field> tagged = protobuf::fields_of(value.bytes);
      if (tagged.size() != 2) continue;
      const bool is_blank = tagged.back().number == field::tensor;
      last_steps_[std::string(tagged.front().bytes)] = is_blank && step > 0 ? step - 1 : step;
    }
  }
}

void TensorBoardFile::write(const std::string& event) {
  append_whole(file_, tfrecord::frame(event));
  follow(event);
}

void TensorBoardFile::rewind_to(int64_t step) {
  // The fast loader drops a curve's points only when that curve gets a value at an earlier step.
  std::string blanks;
  for (const auto& [tag, last] : last_steps_) {
    if (last > step) add_blank(blanks, tag);
  }
  if (!blanks.empty()) write(event_with(step + 1, field::summary, blanks));
  // A session's start makes the Python loaders drop all that they have read from that step on, the blanks included.
  // One of them passes over the first start that it meets, so a new run writes one too.
  std::string log;
  protobuf::add_integer(log, field::status, session_start);
  write(event_with(step + 1, field::session_log, log));
}

}  // namespace lockstep
