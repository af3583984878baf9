#include <algorithm>
#include <fstream>

#include "checkpoint/catalog.hpp"
#include "checkpoint/disk.hpp"
#include "checkpoint/format.hpp"

namespace lockstep {
namespace {

namespace fs = std::filesystem;

Checkpoint open_one(const fs::path& folder, Pick pick) {
  if (pick == Pick::best) {
    refuse(
        "--best chooses among a run's checkpoints, but {} is one checkpoint.\n  Name the run folder, or drop --best.",
        folder.string());
  }
  try {
    return read_checkpoint(folder, /*with_optimizer=*/false);
  } catch (const Damage& damage) {
    fail(ExitCode::storage, "{}\n  Name the run folder to use its newest good one.", damage_report(folder, damage));
  }
}

std::optional<Checkpoint> open_fallback(const fs::path& catalog, Listener& notices) {
  std::string name;
  std::ifstream(catalog / abandoned_name / fallback_name) >> name;
  const fs::path folder = catalog / abandoned_name / fs::path(name).filename();
  if (name.empty() || !is_present(folder)) return std::nullopt;
  notices.publish(Notice{
      .text = fmt::format("the run went back to step 0 and has saved nothing since, so this uses {}.", folder.string()),
      .warning = true});
  return open_one(folder, Pick::newest);
}

void point_to_best(const Checkpoint& newest, const fs::path& catalog, Listener& notices) {
  const std::vector<SavedStep> evaluated = evaluated_steps(catalog);
  if (evaluated.empty()) return;
  // A newest checkpoint that was not evaluated is judged by the last one that was.
  const SavedStep& latest = *std::ranges::max_element(evaluated, {}, &SavedStep::step);
  const SavedStep& best = evaluated.front();
  if (latest.step > newest.step || *latest.eval_loss <= *best.eval_loss) return;
  notices.publish(Notice{
      .text =
          fmt::format("this uses the newest checkpoint, {}, but {} is better: the evaluation loss "
                      "was {:.4g} there, and {:.4g} at step {}.\n  Add --best to use that one.",
                      step_name(newest.step), step_name(best.step), *best.eval_loss, *latest.eval_loss, latest.step),
      .warning = true});
}

}  // namespace

Checkpoint open_checkpoint(const fs::path& run, Listener& notices, Pick pick) {
  if (!is_present(run)) refuse("{} does not exist.\n  Name a run folder, or one checkpoint's folder.", run.string());
  const fs::path catalog = run / checkpoints_name;
  if (!is_present(catalog) && is_checkpoint(run)) return open_one(run, pick);

  Found found = find_checkpoint(catalog, {.pick = pick, .with_optimizer = false}, notices);
  if (!found.checkpoint && pick == Pick::best && !saved_steps(catalog).empty()) {
    fail(found.damaged.empty() ? ExitCode::bad_input : ExitCode::storage,
         "--best needs a good checkpoint that was evaluated, and {} has none.\n  Drop --best, or train with data.eval "
         "or data.holdout. With several losses, it also takes train.patience.",
         catalog.string());
  }
  require_survivor(found, catalog);
  if (!found.checkpoint) found.checkpoint = open_fallback(catalog, notices);
  if (!found.checkpoint) {
    refuse(
        "{} is no checkpoint, and there is none in {}.\n  Name a run folder that has saved one, or one checkpoint's "
        "folder.",
        run.string(), catalog.string());
  }
  if (pick == Pick::newest) point_to_best(*found.checkpoint, catalog, notices);
  return std::move(*found.checkpoint);
}

}  // namespace lockstep
