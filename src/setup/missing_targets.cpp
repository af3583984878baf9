#include "lockstep/setup/missing_targets.hpp"

#include <algorithm>

namespace lockstep {

std::optional<std::string> describe_missing_targets(const Dataset& data) {
  const SourceInfo& info = data.source().info();
  const int64_t labels = std::min(data.size(), info.representative_samples) * data.spec().target_elements();
  if (data.targets().ignored < labels) return std::nullopt;
  return fmt::format("{}{} has no targets: every label is {}, which is \"loss.ignore_index\".",
                     data.size() < info.samples ? "a part of " : "", info.targets_name,
                     data.target_request().ignore_index.value_or(0));
}

void check_has_targets(DataSets& data, const TrainOptions& train) {
  if (const std::optional<std::string> problem = describe_missing_targets(data.train)) {
    refuse("{}\n  That leaves nothing to train on. Check the labels, or ignore another one.", *problem);
  }
  const std::optional<std::string> problem = data.eval ? describe_missing_targets(*data.eval) : std::nullopt;
  if (!problem) return;
  constexpr std::string_view advice = "Raise data.holdout, or put labelled samples in data.eval.";
  if (train.patience) refuse("{}\n  That leaves \"train.patience\" no evaluations to count. {}", *problem, advice);
  data.notices.push_back(
      {.text = fmt::format("{}\n  The run goes on without evaluating. {}", *problem, advice), .warning = true});
  data.eval.reset();
}

}  // namespace lockstep
