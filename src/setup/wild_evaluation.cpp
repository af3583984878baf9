#include "setup/wild_evaluation.hpp"

#include <cmath>
#include <vector>

#include "lockstep/core/text.hpp"
#include "lockstep/setup/diagnosis.hpp"

namespace lockstep {
namespace {

// The evaluation data's own summary will not do: a target that is rare in training may be the only one of its kind
// here.
Diagnosis find_wild_targets(const Dataset& data, const TargetSummary& trained) {
  Diagnosis found{.tensor = "target"};
  std::vector<float> target(trained.means.size());
  for (const int64_t id : data.targets().wild.sample_ids) {
    data.source().read_target(id, std::as_writable_bytes(std::span(target)));
    for (size_t i = 0; i < target.size(); ++i) {
      if (!std::isfinite(target[i]) || std::abs(target[i] - trained.means[i]) <= 100 * trained.reach) continue;
      if (found.sample_ids.empty()) found.bad_value = target[i];
      found.sample_ids.push_back(id);
      break;
    }
  }
  return found;
}

Notice warn_of_left_out(const Diagnosis& wild, const Dataset& scored) {
  std::vector<std::string> names;
  names.reserve(wild.sample_ids.size());
  for (const int64_t id : wild.sample_ids) {
    const std::string place = scored.source().place_of(id);
    names.push_back(fmt::format("sample {}{}", id, place.empty() ? "" : " (" + place + ")"));
  }
  return {.text = fmt::format("{}: the target of {} holds {:.6g}, over 100 times as far out as any in training.\n"
                              "  The evaluation leaves out {}, and scores {}. Correct it if it is a typing error; if "
                              "not, set guards.spike.action to \"warn\".",
                              scored.source().info().targets_name, names.front(), wild.bad_value,
                              names.size() == 1 ? "that sample" : join_words(names), count_of(scored.size(), "sample")),
          .warning = true};
}

}  // namespace

void set_wild_evaluation_targets_aside(RunSetup& task) {
  std::optional<Dataset>& data = task.data.eval;
  if (!data) return;
  task.wild_eval_targets = as_in_file(find_wild_targets(*data, task.data.train.targets()), *data, task);
  const Diagnosis& wild = task.wild_eval_targets;
  if (wild.sample_ids.empty() || task.options.guards.spike != GuardPolicy::recover) return;
  data = data->without(wild.sample_ids);
  task.data.notices.push_back(warn_of_left_out(wild, *data));
}

}  // namespace lockstep
