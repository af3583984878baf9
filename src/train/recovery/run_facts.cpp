#include "lockstep/train/run_facts.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>

#include "lockstep/setup/diagnosis.hpp"

namespace lockstep {
namespace {

const char* guess_name(LossKind kind) {
  if (kind == LossKind::mse) return "the variance of the targets";
  return kind == LossKind::negative_sampling ? "that of one score for all edges" : "the entropy of the classes";
}

// To a weighted loss, each class is as frequent as its count times its weight. Smoothing then evens the shares out.
std::vector<double> class_shares(std::span<const int64_t> counts, const Loss& loss, int64_t classes) {
  std::vector<double> shares(classes);
  double total = 0;
  for (size_t label = 0; label < std::min(counts.size(), shares.size()); ++label) {
    shares[label] =
        static_cast<double>(counts[label]) * (label < loss.class_weights.size() ? loss.class_weights[label] : 1);
    total += shares[label];
  }
  for (double& share : shares) {
    share = std::lerp(total > 0 ? share / total : 0, 1 / static_cast<double>(classes), loss.label_smoothing);
  }
  return shares;
}

// A guess allows for what training never had, as if it had occurred half a time.
double cross_entropy(std::span<const double> truth, std::span<const double> guess, const TargetSummary& trained) {
  const auto seen = std::accumulate(trained.class_counts.begin(), trained.class_counts.end(), int64_t{1});
  double sum = 0;
  for (size_t i = 0; i < truth.size(); ++i) {
    sum -= truth[i] * std::log(guess[i] > 0 ? guess[i] : 0.5 / static_cast<double>(seen));
  }
  return sum;
}

// What the best answer that ignores the input, as the training data has it, scores on `scored`.
double loss_of_guessing(const RunSetup& task, const TargetSummary& scored) {
  const Loss& loss = task.model.loss();
  const TargetSummary& trained = task.data.train.targets();
  if (loss.kind == LossKind::cross_entropy) {
    const int64_t classes = task.model.output_shape().back();
    return cross_entropy(class_shares(scored.class_counts, loss, classes),
                         class_shares(trained.class_counts, loss, classes), trained);
  }
  if (loss.kind == LossKind::mse) return scored.variance;
  if (loss.kind == LossKind::negative_sampling) {
    // The best single score gives each of a sample's candidates the same chance of being the true one.
    const auto candidates = static_cast<double>(task.model.input().elements() - 1);
    return (candidates * std::log(candidates)) - ((candidates - 1) * std::log(candidates - 1));
  }
  double sum = 0;
  for (size_t i = 0; i < scored.means.size(); ++i) {
    sum += cross_entropy(std::array{scored.means[i], 1 - scored.means[i]},
                         std::array{trained.means[i], 1 - trained.means[i]}, trained);
  }
  return sum / static_cast<double>(scored.means.size());
}

// The evaluation data's own summary will not do: a target that is rare in training may be the only one of its kind
// here.
void score_mean_on_evaluation(const RunSetup& task, RunFacts& facts) {
  const Dataset& data = *task.data.eval;
  const TargetSummary& trained = task.data.train.targets();
  std::vector<float> target(trained.means.size());
  double sum = 0;
  double count = 0;
  for (int64_t index = 0; index < std::min(data.size(), data.source().info().representative_samples); ++index) {
    const int64_t id = data.sample_id(index);
    data.source().read_target(id, std::as_writable_bytes(std::span(target)));
    for (size_t i = 0; i < target.size(); ++i) {
      const double miss = std::abs(target[i] - trained.means[i]);
      if (!std::isfinite(miss)) continue;
      sum += miss * miss;
      ++count;
    }
  }
  facts.wild_eval_target = task.wild_eval_targets;
  facts.eval_guess_loss = sum / std::max(count, 1.0);
}

// Smoothing lifts a perfect model's loss to the entropy of its targets.
double least_loss(int64_t count, double smoothing) {
  if (smoothing == 0 || count < 2) return 0;
  const auto classes = static_cast<double>(count);
  const double wrong = smoothing / classes;
  const double right = 1 - smoothing + wrong;
  return -(right * std::log(right)) - ((classes - 1) * wrong * std::log(wrong));
}

}  // namespace

RunFacts run_facts(const RunSetup& task) {
  const Loss& loss = task.model.loss();
  const TargetSummary& targets = task.data.train.targets();
  RunFacts facts{
      .classes = loss.takes_classes ? task.model.output_shape().back() : 0,
      .guess_loss = loss_of_guessing(task, targets),
      .guess_name = guess_name(loss.kind),
      .rarest_loss = targets.reach * targets.reach / static_cast<double>(task.model.sample().target_elements()),
      .base_rate = task.options.optimizer.lr,
      .global_batch = task.options.train.global_batch,
      .steps_per_epoch = task.sampler.steps_per_epoch(),
      .momentum = task.options.optimizer.rule.momentum,
      .shuffled = task.options.data.shuffle,
      .adaptive = task.options.optimizer.rule.optimizer != ops::Optimizer::sgd,
      .branches = task.model.has_branches(),
      .takes_class_weights = loss.takes_classes};
  facts.least_loss = least_loss(facts.classes, loss.label_smoothing);
  if (task.options.guards.spike == GuardPolicy::recover) {
    facts.clipped_targets =
        as_in_file({.tensor = "target", .sample_ids = targets.wild.sample_ids, .bad_value = targets.wild.farthest},
                   task.data.train, task);
  }
  if (task.data.eval && loss.kind == LossKind::mse) {
    score_mean_on_evaluation(task, facts);
  } else if (task.data.eval) {
    facts.eval_guess_loss = loss_of_guessing(task, task.data.eval->targets());
  }
  for (const Activation& activation : task.model.activations()) {
    if (activation.live.saturates()) facts.saturating_layers.insert(activation.layer);
  }
  for (const Parameter& parameter : task.model.parameters()) {
    if (parameter.role == Role::trained) facts.parameters.push_back({.name = parameter.name, .layer = parameter.layer});
  }
  return facts;
}

}  // namespace lockstep
