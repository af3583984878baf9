#include "lockstep/evaluate/scoring.hpp"

#include <algorithm>
#include <cmath>
#include <utility>

#include "lockstep/core/text.hpp"
#include "lockstep/runtime/inspection.hpp"

namespace lockstep {
namespace {

std::string describe_left_out(const Evaluation& evaluation, const Dataset& data) {
  std::vector<std::string> ids;
  ids.reserve(evaluation.first_left_out.size() + 1);
  for (const int64_t id : evaluation.first_left_out) ids.push_back(std::to_string(id));
  if (const int64_t more = evaluation.left_out - std::ssize(ids); more > 0) ids.push_back(fmt::format("{} more", more));
  const SourceInfo& info = data.source().info();
  return fmt::format(
      "there is a NaN or an infinity in {} {} of {}{}\n  The evaluation leaves {} out, and scores {}.",
      evaluation.left_out == 1 ? "sample" : "samples", join_words(ids), info.inputs_name,
      data.spec().has_target() && data.spec().target().dtype == DType::f32 && info.targets_name != info.inputs_name
          ? " or " + info.targets_name
          : "",
      evaluation.left_out == 1 ? "it" : "them", count_of(data.size() - evaluation.left_out, "sample"));
}

}  // namespace

std::optional<EvalEvent> Scorer::score(const Dataset& data, int64_t step, const std::function<bool()>& wants_stop) {
  const Objective& objective = runtime_.model().objective();
  const std::unique_ptr<OutputMetrics> from_outputs = objective.output_metrics(data.encoding());
  OutputReader read;
  if (from_outputs) {
    read = [&](const Batch& samples, std::span<const float> outputs) {
      from_outputs->add(data.spec().has_target() ? samples.target() : std::span<const std::byte>(), outputs);
    };
  }
  const std::optional<Evaluation> evaluation = evaluate(runtime_, data, read, wants_stop);
  if (!evaluation) return std::nullopt;

  const ops::LossSums& sums = evaluation->sums.front();
  const bool has_targets = std::ranges::any_of(evaluation->sums, [](const auto& own) { return own.count > 0; });
  EvalEvent event{.step = step,
                  .samples = has_targets ? data.size() - evaluation->left_out : 0,
                  .loss = sums.loss / sums.targets,
                  .metrics = objective.metrics(sums, data.encoding())};
  bool is_finite = sums.count == 0 || std::isfinite(event.loss);
  const std::vector<std::string>& names = runtime_.model().loss_names();
  for (size_t loss = 0; names.size() > 1 && loss < names.size(); ++loss) {
    const ops::LossSums& own = evaluation->sums[loss];
    if (own.count == 0) continue;
    event.losses.push_back({.name = names[loss], .value = own.loss / own.targets});
    is_finite = is_finite && std::isfinite(own.loss);
  }
  if (from_outputs) from_outputs->report(world_.all_gather(from_outputs->pack(), "the evaluation's metrics"), event);
  if (evaluation->left_out > 0) warn_once(warned_of_samples_, describe_left_out(*evaluation, data));
  if (event.samples > 0 && !is_finite) {
    warn_once(warned_of_loss_, fmt::format("the evaluation at step {} has no finite loss. Its samples are finite, so "
                                           "the model overflows on them.",
                                           step));
  }
  return event;
}

void Scorer::warn_once(bool& has_warned, const std::string& text) {
  if (!std::exchange(has_warned, true) && world_.is_leader()) notices_.publish(Notice{.text = text, .warning = true});
}

}  // namespace lockstep
