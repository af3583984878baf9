#include "lockstep/observe/terminal.hpp"

#include <fmt/core.h>

#include "lockstep/core/text.hpp"

namespace lockstep {
namespace {

// metrics.jsonl has every logged step; a person can read about one a second.
constexpr std::chrono::seconds step_line_interval{1};

// A closed terminal is no reason to end a run, so failures are passed over.
void print_line(std::FILE* stream, const std::string& text) {
  (void)std::fputs((text + "\n").c_str(), stream);
  (void)std::fflush(stream);
}

}  // namespace

void Terminal::publish(const RunEvent& event) {
  std::visit([this](const auto& record) { show(record); }, event);
}

void Terminal::show(const StartEvent& start) {
  total_steps_ = start.total_steps;
  print_line(out_, fmt::format("{} {} on {} for {}{}.", start.step > 0 ? "Resuming" : "Training",
                               count_of(start.parameters, "parameter"), count_of(start.train_samples, "sample"),
                               count_of(start.total_steps, "step"),
                               start.step > 0 ? fmt::format(", from step {}", start.step) : ""));
}

void Terminal::show(const StepEvent& step) {
  const auto now = std::chrono::steady_clock::now();
  if (now < next_step_line_ && step.step != total_steps_) return;
  next_step_line_ = now + step_line_interval;
  print_line(out_, fmt::format("step {:>{}}/{}  epoch {}  loss {:<#9.5g}  lr {:<9.3g}  {:.3g} ms/step", step.step,
                               std::to_string(total_steps_).size(), total_steps_, step.epoch, step.loss, step.lr,
                               step.step_ms));
}

void Terminal::show(const EvalEvent& evaluation) const {
  std::string line = fmt::format("eval at step {}: loss {:#.5g}", evaluation.step, evaluation.loss);
  if (evaluation.accuracy) line += fmt::format(", accuracy {:.4f}", *evaluation.accuracy);
  if (evaluation.rmse) line += fmt::format(", rmse {:#.5g}", *evaluation.rmse);
  print_line(out_, line + " on " + count_of(evaluation.samples, "sample"));
}

void Terminal::show(const GuardEvent& guard) const {
  // A stop's message is the job's error, which is printed as that.
  if (guard.action != GuardAction::stop) print_line(stderr, fmt::format("{}: {}", name_of(guard.guard), guard.message));
}

void Terminal::show(const CheckpointEvent& checkpoint) const { print_line(out_, "saved " + checkpoint.path); }

void Terminal::show(const EndEvent& end) const {
  print_line(out_, fmt::format("{} at step {}. Verdict: {}. {}", name_of(end.status), end.step, name_of(end.verdict),
                               end.summary));
}

void Terminal::show(const Notice& notice) const {
  print_line(notice.warning ? stderr : out_, notice.warning ? "warning: " + notice.text : notice.text);
}

}  // namespace lockstep
