#include "lockstep/train/finished_run.hpp"

#include <algorithm>
#include <array>

namespace lockstep {
namespace {

/// These say how long, where and how visibly a run trains, or have been checked by the resume.
constexpr std::array harmless_keys{"$schema",       "device",           "data",           "model",
                                   "checkpoint",    "distributed",      "train.epochs",   "train.steps",
                                   "train.threads", "train.cuda_graph", "train.log_every"};

bool is_untried(const Change& change, bool stopped_early) {
  if (change.key == "distributed.grad_dtype") return true;
  if (change.key == "train.patience") return !stopped_early;
  return std::ranges::none_of(harmless_keys, [&](const char* key) { return change.lies_under(key); });
}

std::string finished(const FinishedRun& run) {
  return fmt::format("run in {} is already finished{} at step {}", run.options.run_dir.string(),
                     run.stopped_early ? ": it stopped early," : ",", run.step);
}

const char* how_to_go_on(const FinishedRun& run) {
  return run.stopped_early ? "raise train.patience" : "make it longer";
}

}  // namespace

void FinishedRun::refuse_untried(std::span<const Change> changes) const {
  std::string lines;
  for (const Change& change : changes) {
    if (is_untried(change, stopped_early)) lines += fmt::format("\n    {} = {}", change.key, change.after);
  }
  if (lines.empty()) return;
  refuse(
      "the {}, so no step would be trained with:{}\n  To try that from the start, choose another --run-dir or add "
      "--fresh. To train on with it, {}.",
      finished(*this), lines, how_to_go_on(*this));
}

Notice FinishedRun::notice() const {
  return {.text = fmt::format("The {}. To train on, {}; to start again, add --fresh.", finished(*this),
                              how_to_go_on(*this))};
}

}  // namespace lockstep
