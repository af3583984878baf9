#include <array>
#include <cmath>

#include "lockstep/data/dataset.hpp"
#include "lockstep/objective/loss_options.hpp"
#include "lockstep/ops/loss.hpp"
#include "objective/class_scores.hpp"
#include "objective/classification.hpp"

namespace lockstep::losses {
namespace {

class YesOrNoScores final : public ClassScores {
 public:
  explicit YesOrNoScores(const Encoding& encoding) : ClassScores(2, encoding.class_names, /*with_pr_auc=*/true) {}

  void add(std::span<const std::byte> targets, std::span<const float> logits) override {
    const std::span<const float> chances = elements_of<float>(targets);
    for (size_t i = 0; i < logits.size(); ++i) count(chances[i] > 0.5F ? 1 : 0, std::array{0.0F, logits[i]});
  }
};

ClassPrediction predict_yes_or_no(std::span<const float> logits) {
  return {.likeliest = logits[0] > 0 ? 1 : 0, .probabilities = {sigmoid(-logits[0]), sigmoid(logits[0])}};
}

// Each label as 0 or 1, and then each one's probability.
PredictionTable multi_label_table(int64_t labels) {
  PredictionTable table{.columns = numbered_columns("prediction", labels)};
  for (const std::string& column : numbered_columns("p", labels)) table.columns.push_back(column);
  table.row = [](std::span<const float> logits) {
    PredictionRow row;
    row.reserve(2 * logits.size());
    for (const float logit : logits) row.push_back({.text = logit > 0 ? "1" : "0"});
    for (const float logit : logits) row.push_back(number_cell(sigmoid(logit)));
    return row;
  };
  return table;
}

double loss_of_base_rates(const TargetSummary& scored, const TargetSummary& trained) {
  double sum = 0;
  for (size_t i = 0; i < scored.means.size(); ++i) {
    sum += loss_of_guessing(std::array{scored.means[i], 1 - scored.means[i]},
                            std::array{trained.means[i], 1 - trained.means[i]}, trained.class_counts);
  }
  return sum / static_cast<double>(scored.means.size());
}

class BinaryCrossEntropy final : public Objective {
 public:
  explicit BinaryCrossEntropy(const ModelOutline& model) : labels_(element_count(model.output_shape())) {}

  ObjectiveTraits traits() const override { return {.reports_classes = labels_ == 1}; }

  std::vector<ValueId> add_loss(Graph& graph, const LossInputs& inputs, bool with_gradient) const override {
    return graph.add_node(std::make_shared<ops::BceWithLogits>(with_gradient), {inputs.output, inputs.targets.at(0)});
  }

  ChanceLevel chance(const Dataset& train, const std::optional<Dataset>& eval) const override {
    return {.loss = loss_of_base_rates(train.targets(), train.targets()),
            .name = entropy_name,
            .eval_loss = eval ? std::optional(loss_of_base_rates(eval->targets(), train.targets())) : std::nullopt};
  }

  std::vector<Metric> metrics(const ops::LossSums& sums, const Encoding& /*encoding*/) const override {
    return {accuracy_of(sums)};
  }

  std::unique_ptr<OutputMetrics> output_metrics(const Encoding& encoding) const override {
    return labels_ == 1 ? std::make_unique<YesOrNoScores>(encoding) : nullptr;
  }

  PredictionTable prediction_table(const Encoding& encoding) const override {
    return labels_ == 1 ? class_table(encoding, 2, predict_yes_or_no) : multi_label_table(labels_);
  }

 private:
  int64_t labels_;  ///< In one sample.
};

}  // namespace

LossOptions read_bce_with_logits(const Section& /*section*/) {
  return {.targets = {.type = TargetRequest::Type::values, .probabilities = true},
          .fit = [](const ModelOutline& model) { return std::make_shared<BinaryCrossEntropy>(model); }};
}

}  // namespace lockstep::losses
