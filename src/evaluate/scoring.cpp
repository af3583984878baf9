#include "lockstep/evaluate/scoring.hpp"

#include <cmath>
#include <utility>

#include "lockstep/core/text.hpp"
#include "lockstep/runtime/inspection.hpp"
#include "lockstep/setup/class_scores.hpp"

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

EvalEvent metrics_of(const Evaluation& evaluation, const Model& model, const Dataset& data) {
  const ops::LossSums& sums = evaluation.sums;
  EvalEvent event{.samples = data.size() - evaluation.left_out, .loss = sums.loss / sums.targets};
  // Not the tally's targets, which class weights scale.
  const double hit_rate = sums.hits / static_cast<double>(event.samples * model.sample().target_elements());
  switch (model.loss().kind) {
    case LossKind::mse: event.metrics = {{"rmse", std::sqrt(event.loss) * data.encoding().target_scale}}; break;
    case LossKind::negative_sampling: event.metrics = {{"mrr", hit_rate}}; break;
    case LossKind::bce_with_logits: event.metrics = {{"accuracy", hit_rate}}; break;
    case LossKind::cross_entropy:
      event.metrics = {{"accuracy", hit_rate}};
      if (!model.target().shape.empty()) event.metrics.push_back({"perplexity", std::exp(event.loss)});
  }
  return event;
}

}  // namespace

std::optional<EvalEvent> Scorer::score(const Dataset& data, int64_t step, const std::function<bool()>& wants_stop) {
  const Model& model = runtime_.model();
  std::optional<ClassScores> classes;
  OutputReader read;
  if (ClassScores::suit(model)) {
    classes.emplace(model);
    read = [&](const Batch& samples, std::span<const float> outputs) { classes->add(samples, outputs); };
  }
  const std::optional<Evaluation> evaluation = evaluate(runtime_, data, read, wants_stop);
  if (!evaluation) return std::nullopt;

  EvalEvent event = metrics_of(*evaluation, model, data);
  event.step = step;
  if (classes) classes->report(world_, data.encoding().class_names, event);
  if (evaluation->left_out > 0) warn_once(warned_of_samples_, describe_left_out(*evaluation, data));
  if (event.samples > 0 && !std::isfinite(event.loss)) {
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
