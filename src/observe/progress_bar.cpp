#include "lockstep/observe/progress_bar.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <condition_variable>
#include <utility>

#include "lockstep/core/text.hpp"
#include "lockstep/observe/figures.hpp"
#include "lockstep/system/mpi_daemon.hpp"
#include "observe/scores.hpp"

namespace lockstep {
namespace {

constexpr std::chrono::milliseconds frame_time{125};
// Long enough to span several evaluations and saves, which the time left must allow for.
constexpr std::chrono::seconds speed_window{120};
// A shorter pause would only flash.
constexpr double least_pause_s = 0.2;
constexpr size_t most_means = 32;

double seconds_in(std::chrono::duration<double> span) { return span.count(); }

// On a log scale, or the first steps' fall would flatten all that follows. A model's own loss may be negative.
std::string trend_of(std::vector<double> losses) {
  if (losses.empty()) return "";
  if (std::ranges::min(losses) >= 0) {
    for (double& loss : losses) loss = std::log(std::max(loss, 1e-12));
  }
  const auto [lowest, highest] = std::ranges::minmax(losses);
  std::string digits;
  for (const double loss : losses) {
    digits += static_cast<char>('0' + std::lround(7 * (loss - lowest) / std::max(highest - lowest, 0.05)));
  }
  return digits;
}

}  // namespace

ProgressBar::ProgressBar(const Screen& screen, std::function<std::string()> activity)
    : screen_(screen), activity_(std::move(activity)), thread_([this](const std::stop_token& token) { run(token); }) {}

void ProgressBar::publish(const RunEvent& event) {
  if (std::holds_alternative<EndEvent>(event)) return hide();
  const std::optional<int64_t> step = rewinds_to(event);
  if (!step) return;
  const std::scoped_lock lock(state_mutex_);
  if (const auto* start = std::get_if<StartEvent>(&event)) {
    progress_.total_steps = start->total_steps;
    losses_.clear();
    for (const std::string& name : start->losses) losses_.push_back({.name = printable(name)});
  }
  progress_ = {.step = *step, .total_steps = progress_.total_steps};
  last_change_ = Clock::now();
  loss_means_.clear();
  steps_in_a_mean_ = 1;
}

void ProgressBar::count_step(const StepReport& report, int64_t epoch) {
  const std::scoped_lock lock(state_mutex_);
  progress_.step = report.step;
  progress_.epoch = epoch;
  if (report.outcome != StepOutcome::no_targets) progress_.loss = report.loss;
  for (size_t i = 0; i < std::min(losses_.size(), report.losses.size()); ++i)
    losses_[i].value = report.losses[i].value_or(losses_[i].value);
  progress_.lr = report.learning_rate;
  done_ = {.time = Clock::now(), .steps = done_.steps + 1, .samples = done_.samples + report.samples};
  last_change_ = done_.time;
  if (recent_.empty()) recent_.push_back(done_);
  if (report.outcome == StepOutcome::applied && std::isfinite(report.loss)) note_loss(report.loss);
}

void ProgressBar::note_loss(double loss) {
  if (loss_means_.empty() || steps_in_last_mean_ == steps_in_a_mean_) {
    if (loss_means_.size() == most_means) {
      for (size_t i = 0; i < most_means / 2; ++i) loss_means_[i] = (loss_means_[2 * i] + loss_means_[(2 * i) + 1]) / 2;
      loss_means_.resize(most_means / 2);
      steps_in_a_mean_ *= 2;
    }
    loss_means_.push_back(0);
    steps_in_last_mean_ = 0;
  }
  loss_means_.back() += (loss - loss_means_.back()) / static_cast<double>(++steps_in_last_mean_);
}

void ProgressBar::set_pause(std::string_view reason) {
  const std::scoped_lock lock(state_mutex_);
  pause_ = reason;
  last_change_ = Clock::now();
}

void ProgressBar::hide() {
  const std::scoped_lock lock(screen_mutex_);
  if (!std::exchange(hidden_, true)) show({});
}

void ProgressBar::run(const std::stop_token& token) {
  std::condition_variable_any never;
  std::unique_lock lock(screen_mutex_);
  while (!never.wait_for(lock, token, frame_time, [&] { return hidden_ || token.stop_requested(); })) {
    // Nobody reads the output then, and once it is full, the survivors' save would wait for the bar.
    if (!DaemonHold::is_holding()) show(look());
  }
}

Progress ProgressBar::look() {
  const std::scoped_lock lock(state_mutex_);
  Progress progress = progress_;
  progress.trend = trend_of(loss_means_);
  for (const Metric& loss : losses_) progress.losses += fmt::format("  {} {:<#7.4g}", loss.name, loss.value);
  if (!recent_.empty() && recent_.back().steps < done_.steps) recent_.push_back(done_);
  while (recent_.size() > 2 && done_.time - recent_.front().time > speed_window) recent_.pop_front();
  double step_s = 0;
  if (recent_.size() >= 2) {
    const Mark& first = recent_.front();
    const double span_s = seconds_in(done_.time - first.time);
    step_s = span_s / static_cast<double>(done_.steps - first.steps);
    progress.samples_per_second = static_cast<double>(done_.samples - first.samples) / span_s;
    progress.seconds_left = step_s * static_cast<double>(progress.total_steps - progress.step);
  }
  progress.waiting = why_waiting(step_s);
  return progress;
}

std::string ProgressBar::why_waiting(double usual_step_s) const {
  const double waited_s = seconds_in(Clock::now() - last_change_);
  if (waited_s < (pause_.empty() ? std::max(1.0, 3 * usual_step_s) : least_pause_s)) return "";
  if (!pause_.empty()) return fmt::format("{} ({})", pause_, format_duration(waited_s));
  std::string activity = printable(activity_());
  std::ranges::replace(activity, '\n', ' ');
  // Until some steps are done, nothing says that this is longer than usual.
  return fmt::format("{}{} ({})", usual_step_s > 0 ? "held up: " : "", activity, format_duration(waited_s));
}

void ProgressBar::show(const Progress& progress) const {
  if (screen_.is_relayed()) return screen_.write(encode_line(progress));
  screen_.draw(lay_out(progress, screen_.columns(), screen_));
}

}  // namespace lockstep
