#include <cmath>

#include "lockstep/data/dataset.hpp"
#include "lockstep/objective/loss_options.hpp"
#include "lockstep/ops/loss.hpp"
#include "objective/classification.hpp"

namespace lockstep::losses {
namespace {

/// The model scores a true edge, and then the same edge with each of some random nodes at its far end.
class EdgeRanking final : public Objective {
 public:
  explicit EdgeRanking(const ModelOutline& model)
      : candidates_(static_cast<double>(element_count(model.output_shape()))) {}

  std::vector<ValueId> add_loss(Graph& graph, const LossInputs& inputs, bool with_gradient) const override {
    return graph.add_node(std::make_shared<ops::NegativeSampling>(with_gradient), {inputs.output});
  }

  // The best single score gives each candidate the same chance of being the true one.
  ChanceLevel chance(const Dataset& /*train*/, const std::optional<Dataset>& eval) const override {
    const double loss = -std::log(1 / candidates_) - ((candidates_ - 1) * std::log(1 - (1 / candidates_)));
    return {.loss = loss,
            .name = "that of one score for all edges",
            .eval_loss = eval ? std::optional(loss) : std::nullopt};
  }

  std::vector<Metric> metrics(const ops::LossSums& sums, const Encoding& /*encoding*/) const override {
    return {{"mrr", sums.hits / sums.count}};
  }

  Shape predicted_shape(const Shape& /*output*/) const override { return {1}; }

  PredictionTable prediction_table(const Encoding& /*encoding*/) const override {
    return {.columns = {"prediction"},
            .row = [](std::span<const float> score) { return PredictionRow{number_cell(sigmoid(score[0]))}; }};
  }

 private:
  double candidates_;
};

}  // namespace

LossOptions read_negative_sampling(const Section& /*section*/) {
  return {.targets = {.type = TargetRequest::Type::none, .negatives = true},
          .fit = [](const ModelOutline& model) { return std::make_shared<EdgeRanking>(model); }};
}

}  // namespace lockstep::losses
