#include "setup/evaluation_outliers.hpp"

#include <cmath>
#include <vector>

#include "lockstep/core/text.hpp"
#include "lockstep/setup/as_in_file.hpp"

namespace lockstep {
namespace {

// The evaluation data's own summary will not do: a target that is rare in training may be the only one of its kind
// here.
Diagnosis find_outliers(const Dataset& data, const TargetSummary& trained) {
  Diagnosis found{.tensor = "target"};
  std::vector<float> target(trained.means.size());
  for (const int64_t id : data.targets().outliers.sample_ids) {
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

Notice warn_of_left_out(const Diagnosis& outliers, const Dataset& scored) {
  std::vector<std::string> names;
  names.reserve(outliers.sample_ids.size());
  for (const int64_t id : outliers.sample_ids) {
    const std::string place = scored.source().place_of(id);
    names.push_back(fmt::format("sample {}{}", id, place.empty() ? "" : " (" + place + ")"));
  }
  return {.text = fmt::format("{}: the target of {} holds {:.6g}, over 100 times as far out as any in training.\n"
                              "  The evaluation leaves out {}, and scores {}. Correct it if it is a typing error; if "
                              "not, set guards.spike.action to \"warn\".",
                              scored.source().info().targets_name, names.front(), outliers.bad_value,
                              names.size() == 1 ? "that sample" : join_words(names), count_of(scored.size(), "sample")),
          .warning = true};
}

}  // namespace

void set_evaluation_outliers_aside(RunSetup& setup) {
  std::optional<Dataset>& data = setup.data.eval;
  if (!data) return;
  setup.eval_outliers = as_in_file(find_outliers(*data, setup.data.train.targets()), *data, setup);
  const Diagnosis& outliers = setup.eval_outliers;
  if (outliers.sample_ids.empty() || setup.options.guards.spike != GuardPolicy::recover) return;
  data = data->without(outliers.sample_ids);
  setup.data.notices.push_back(warn_of_left_out(outliers, *data));
}

}  // namespace lockstep
