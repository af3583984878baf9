#include <algorithm>
#include <cmath>

#include "lockstep/data/dataset.hpp"
#include "lockstep/ops/loss.hpp"
#include "objective/regression.hpp"

namespace lockstep::losses {
namespace {

// The evaluation data's own summary will not do: a target that is rare in training may be the only one of its kind
// there.
double mean_squared_distance(const Dataset& data, std::span<const double> means) {
  double sum = 0;
  double count = 0;
  for_each_target(data, [&](int64_t /*id*/, std::span<const float> target) {
    for (size_t i = 0; i < target.size(); ++i) {
      const double error = target[i] - means[i];
      if (!std::isfinite(error)) continue;
      sum += error * error;
      ++count;
    }
  });
  return sum / std::max(count, 1.0);
}

class MeanSquaredError final : public Regression {
 public:
  using Regression::Regression;

  std::vector<ValueId> add_loss(Graph& graph, const LossInputs& inputs, bool with_gradient) const override {
    return graph.add_node(std::make_shared<ops::SquaredError>(with_gradient), {inputs.output, inputs.targets.at(0)});
  }

  ChanceLevel chance(const Dataset& train, const std::optional<Dataset>& eval) const override {
    const TargetSummary& trained = train.targets();
    return {.loss = trained.variance,
            .name = "the variance of the targets",
            .eval_loss = eval ? std::optional(mean_squared_distance(*eval, trained.means)) : std::nullopt,
            .rarest_loss = trained.reach * trained.reach / static_cast<double>(width())};
  }

  std::vector<Metric> metrics(const ops::LossSums& sums, const Encoding& encoding) const override {
    return {{"rmse", std::sqrt(sums.loss / sums.targets) * encoding.target_scale}};
  }
};

}  // namespace

LossOptions read_mse(const Section& /*section*/) {
  return {.targets = {.type = TargetRequest::Type::values},
          .fit = [](const ModelOutline& model) { return std::make_shared<MeanSquaredError>(model); }};
}

}  // namespace lockstep::losses
