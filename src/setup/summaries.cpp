#include "lockstep/setup/summaries.hpp"

#include <algorithm>

#include "lockstep/core/shell.hpp"
#include "lockstep/core/text.hpp"
#include "lockstep/data/format.hpp"
#include "lockstep/observe/report.hpp"

namespace lockstep {
namespace {

namespace fs = std::filesystem;

std::string describe_ranks(const World& world, const std::vector<std::string>& devices) {
  const auto place_of = [&](size_t rank) { return fmt::format("{}: {}", world.members()[rank].host, devices[rank]); };
  std::string lines;
  for (size_t first = 0, end = 1; first < devices.size(); first = end++) {
    while (end < devices.size() && place_of(end) == place_of(first)) ++end;
    lines += end - first == 1 ? fmt::format("rank {} on {}\n", first, place_of(first))
                              : fmt::format("ranks {}-{} on {} each\n", first, end - 1, place_of(first));
  }
  return lines;
}

bool misses_rare_class(const EvalEvent& evaluation) {
  int64_t commonest = 0;
  for (const ClassScore& score : evaluation.classes) commonest = std::max(commonest, score.samples);
  return std::ranges::any_of(evaluation.classes, [&](const ClassScore& score) {
    return score.samples > 0 && score.predicted == 0 && 4 * score.samples < commonest;
  });
}

}  // namespace

std::string describe_batch(const RunSetup& setup, int ranks) {
  const Workload workload = setup.workload();
  const int64_t batch = setup.sampler.batch_size(1);
  const int64_t most = shard_of(batch, workload.sharding(0, ranks)).count;
  const int64_t least = shard_of(batch, workload.sharding(ranks - 1, ranks)).count;
  std::string text = fmt::format("global batch {} = {} × {}", batch, count_of(ranks, "rank"),
                                 most == least ? std::to_string(most) : fmt::format("{} to {}", least, most));
  if (workload.micro_batch.value_or(most) < most)
    text += fmt::format(", in micro-batches of {}", *workload.micro_batch);
  return text;
}

Notice opening_summary(const RunSetup& setup, const World& world, const std::vector<std::string>& devices,
                       bool shards_optimizer) {
  std::string text =
      fmt::format("{}{}; an epoch is {}", describe_ranks(world, devices), describe_batch(setup, world.size()),
                  count_of(setup.sampler.steps_per_epoch(), "step"));
  if (world.size() > 1) text += "\nThe ranks split each batch, and a loss is the mean over all of it.";
  if (shards_optimizer) text += "\nEach host's ranks shard the optimizer, as in ZeRO-1 (distributed.shard_optimizer).";
  return {.text = text};
}

void ClosingSummary::publish(const RunEvent& event) {
  if (const auto* start = std::get_if<StartEvent>(&event)) is_resumed_ = start->step > 0;
  if (const auto* saved = std::get_if<CheckpointEvent>(&event)) checkpoint_ = saved->path;
  if (const auto* evaluation = std::get_if<EvalEvent>(&event)) {
    misses_rare_class_ = misses_rare_class(*evaluation);
    evaluated_[evaluation->step] = evaluation->loss;
  }
  if (const auto* guard = std::get_if<GuardEvent>(&event)) {
    if (guard->action == GuardAction::rollback) {
      checkpoint_.reset();
      evaluated_.erase(evaluated_.upper_bound(guard->to_step.value_or(0)), evaluated_.end());
    }
    rate_is_blameless_ =
        guard->action == GuardAction::stop && (guard->guard == GuardKind::replicas || guard->cause == "bad_input");
  }
}

bool ClosingSummary::had_better_step() const {
  return std::ranges::any_of(evaluated_,
                             [&](const auto& entry) { return evaluated_.rbegin()->second > 1.05 * entry.second; });
}

Notice ClosingSummary::after(const EndEvent& end, const fs::path& run_dir, bool has_report) const {
  std::string text;
  const auto add = [&](std::string_view label, const std::string& value) {
    if (!value.empty()) text += fmt::format("\n  {:<12}{}", label, value);
  };
  if (checkpoint_) {
    // A guard's stop may have set it aside.
    const fs::path place = run_dir / "checkpoints" / checkpoint_->filename();
    if (std::error_code absent; fs::exists(place, absent)) add("checkpoint", as_argument(place));
  }
  if (has_report) add("report", as_argument(run_dir / report_name));
  add("curves", "tensorboard --logdir " + as_argument(run_dir / "tensorboard"));
  add("next", next_command(end, run_dir));
  return {.text = text};
}

// Empty where an error or the command itself says what to do.
std::string ClosingSummary::next_command(const EndEvent& end, const fs::path& run_dir) const {
  if (end.status == RunStatus::failed || end.status == RunStatus::preempted || rate_is_blameless_) return "";
  const std::string config = as_argument(run_dir / "config.json");
  const ObjectiveTraits loss = setup_.model.objective().traits();
  if (misses_rare_class_ && end.status == RunStatus::done && end.verdict != Verdict::diverged &&
      loss.takes_class_weights && !loss.has_class_weights) {
    // The config names the folder as it was, and another run may be there now.
    const std::string moved = run_dir == setup_.options.run_dir ? "" : " --run-dir " + as_argument(run_dir);
    return fmt::format("lockstep train {}{} --fresh --set loss.class_weights=balanced", config, moved);
  }
  if (end.verdict == Verdict::stalled || end.verdict == Verdict::diverged) return "lockstep find-lr " + config;
  // An earlier job may have saved a better one.
  const bool has_better = (had_better_step() && setup_.model.loss_names().size() == 1) ||
                          (is_resumed_ && end.verdict == Verdict::overfitting);
  const std::string run = as_argument(run_dir) + (has_better ? " --best" : "");
  switch (setup_.model.has_prediction() ? setup_.options.data.format->model_use : ModelUse::export_weights) {
    case ModelUse::generate: return fmt::format("lockstep generate {} --prompt 'The '", run);
    case ModelUse::chat: return fmt::format("lockstep generate {} --chat 'Hello!'", run);
    case ModelUse::export_weights: return fmt::format("lockstep export {} exported", run);
    case ModelUse::predict: break;
  }
  return fmt::format("lockstep predict {} NEW_DATA --out predictions.csv", run);
}

}  // namespace lockstep
