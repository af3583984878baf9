#include "lockstep/observe/terminal.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "lockstep/core/text.hpp"
#include "lockstep/observe/figures.hpp"
#include "lockstep/observe/slow_paths.hpp"
#include "lockstep/observe/text_table.hpp"
#include "observe/scores.hpp"

namespace lockstep {
namespace {

using namespace std::chrono_literals;

std::string class_table(const std::vector<ClassScore>& classes) {
  constexpr size_t most_shown = 12;
  std::vector<TextRow> rows{{"class", "samples", "predicted", "precision", "recall"}};
  for (const ClassScore& one : classes_to_show(classes, most_shown)) {
    rows.push_back(
        {one.name, with_commas(one.samples), with_commas(one.predicted), percent(one.precision), percent(one.recall)});
  }
  std::string table = text_table("lrrrr", std::move(rows));
  if (classes.size() <= most_shown) return table;
  return fmt::format("{}  These have the lowest recall of the {} classes.\n", table, classes.size());
}

// "loss 0.69315", or "losses generator 0.69315, critic 1.3863"
std::string describe_losses(double loss, const std::vector<Metric>& several) {
  if (several.empty()) return fmt::format("loss {:#.5g}", loss);
  std::string text = "losses";
  for (const Metric& one : several) {
    text += fmt::format("{} {} {:#.5g}", &one == &several.front() ? "" : ",", printable(one.name), one.value);
  }
  return text;
}

Colour colour_of(const EndEvent& end) {
  if (end.status == RunStatus::failed || end.status == RunStatus::stopped) return Colour::red;
  if (end.verdict == Verdict::improving || end.verdict == Verdict::converged) return Colour::green;
  return end.verdict == Verdict::stalled || end.verdict == Verdict::diverged ? Colour::red : Colour::yellow;
}

}  // namespace

void Terminal::publish(const RunEvent& event) {
  std::visit([this](const auto& record) { show(record); }, event);
}

void Terminal::show(const StartEvent& start) {
  total_steps_ = start.total_steps;
  started_ = Clock::now();
  guards_silent_ = start.step == 0;
  const std::string line =
      fmt::format("{} a model of {} on {} for {} in {}{}.", start.step > 0 ? "Resuming" : "Training",
                  count_of(start.parameters, "parameter"), count_of(start.train_samples, "sample"),
                  count_of(start.total_steps, "step"), start.precision,
                  start.step > 0 ? fmt::format(", from step {}", start.step) : "");
  out_.print(describe_slow_paths(start.slow_paths) + out_.paint(Colour::bold, line) + "\n");
}

void Terminal::show(const StepEvent& step) {
  const auto now = Clock::now();
  if (out_.is_live() || (now < next_step_line_ && step.step != total_steps_)) return;
  // metrics.jsonl has every logged step. A log of a long run should stay short enough to read.
  next_step_line_ = now + std::clamp<Clock::duration>((now - started_) / 20, 1s, 30s);
  const std::string loss =
      step.targets > 0 || !step.losses.empty() ? describe_losses(step.loss, step.losses) : "no targets";
  const double step_s = step.step_ms / 1000;
  out_.print(fmt::format("step {:>{}}/{}  epoch {}  {:<14}  lr {:<9.3g}  {:>5} samples/s  {} left\n", step.step,
                         std::to_string(total_steps_).size(), total_steps_, step.epoch, loss, step.lr,
                         abbreviate(static_cast<double>(step.samples) / step_s),
                         format_duration(step_s * static_cast<double>(total_steps_ - step.step))));
}

void Terminal::show(const EvalEvent& evaluation) {
  last_evaluation_ = evaluation;
  if (evaluation.samples == 0) return out_.print(fmt::format("eval at step {}: nothing to score\n", evaluation.step));
  std::string line =
      fmt::format("eval at step {}: {}", evaluation.step, describe_losses(evaluation.loss, evaluation.losses));
  for (const Metric& metric : evaluation.metrics) {
    const MetricStyle style = style_of(metric.name);
    line += fmt::format(", {} {}", style.label, style.format(metric.value));
  }
  out_.print(fmt::format("{} on {}\n", line, count_of(evaluation.samples, "sample")));
}

void Terminal::show(const GuardEvent& guard) {
  guards_silent_ = false;
  // These messages are the job's error, which is printed as that.
  if (guard.action == GuardAction::stop || guard.guard == GuardKind::audit) return;
  const std::string label = fmt::format("{}:", name_of(guard.guard));
  errors_.print(fmt::format("{} {}\n", errors_.paint(Colour::yellow, label), printable(guard.message)));
}

void Terminal::show(const CheckpointEvent& checkpoint) const {
  if (!out_.is_live()) out_.print(fmt::format("saved {}\n", printable(checkpoint.path)));
}

void Terminal::show(const RestartEvent& restart) const {
  const std::string line =
      fmt::format("The loss of {} after step {} cost {}{}. The job goes on with {}.",
                  restart.lost_hosts.empty() ? "a rank" : join_words(restart.lost_hosts), restart.lost_after_step,
                  count_of(restart.steps_repeated(), "repeated step"),
                  restart.seconds ? fmt::format(" and {:.1f} s", *restart.seconds) : "", join_words(restart.hosts));
  out_.print(printable(line) + "\n");
}

void Terminal::show(const EndEvent& end) const {
  const bool has_table = last_evaluation_.step == end.step && !last_evaluation_.classes.empty();
  // A run that went back to step 0 may start there again, and its summary then lists what the guards did.
  const bool has_quiet_guards = guards_silent_ && end.summary.find("\n  step ") == std::string::npos;
  const std::string verdict = fmt::format("Verdict: {}.", name_of(end.verdict));
  const std::chrono::duration<double> elapsed = Clock::now() - started_;
  out_.print(fmt::format("{}\n{} at step {}, after {}. {}\n{}{}\n",
                         has_table ? class_table(last_evaluation_.classes) : "", name_of(end.status), end.step,
                         format_duration(elapsed.count()), out_.paint(colour_of(end), verdict), printable(end.summary),
                         has_quiet_guards ? "\nNo guard had to act." : ""));
}

void Terminal::show(const Notice& notice) const {
  if (!notice.warning) return out_.print(printable(notice.text) + "\n");
  errors_.print(fmt::format("{} {}\n", errors_.paint(Colour::yellow, "warning:"), printable(notice.text)));
}

}  // namespace lockstep
