#include "objective/error_loss.hpp"

#include <array>
#include <bit>
#include <utility>

#include "lockstep/data/dataset.hpp"
#include "lockstep/ops/loss.hpp"
#include "objective/best_constant.hpp"
#include "objective/packing.hpp"
#include "objective/regression.hpp"

namespace lockstep::losses {
namespace {

/// In the labels' own units.
class ErrorMetrics final : public OutputMetrics {
 public:
  explicit ErrorMetrics(const Encoding& encoding) : scale_(encoding.target_scale) {}

  void add(std::span<const std::byte> targets, std::span<const float> outputs) override {
    const std::span<const float> values = elements_of<float>(targets);
    for (size_t i = 0; i < values.size(); ++i) {
      const double error = scale_ * (double{outputs[i]} - values[i]);
      sums_[absolute] += std::abs(error);
      sums_[squared] += error * error;
      sums_[count] += 1;
    }
  }

  std::string pack() const override {
    std::string bytes;
    append_list(bytes, sums_);
    return bytes;
  }

  void report(std::span<const std::string> by_rank, EvalEvent& event) const override {
    std::vector<double> all(sums_.size());
    for (std::string_view bytes : by_rank) add_list(bytes, all);
    event.metrics.push_back({"mae", all[absolute] / all[count]});
    event.metrics.push_back({"rmse", std::sqrt(all[squared] / all[count])});
  }

 private:
  enum Sum : size_t { absolute, squared, count };

  double scale_;
  std::vector<double> sums_{0, 0, 0};
};

class ErrorRegression final : public Regression {
 public:
  ErrorRegression(const ModelOutline& model, ErrorFunction function)
      : Regression(model), function_(std::move(function)) {}

  std::vector<ValueId> add_loss(Graph& graph, const LossInputs& inputs, bool with_gradient) const override {
    const ops::Tensor output(graph, inputs.output);
    const ops::Tensor target(graph, inputs.targets.at(0));
    ops::check_fits_targets(output.shape(), target.shape());
    const Shape rows{output.size(0), width()};
    const ops::Tensor costs = function_.of_tensor(reshape(output, rows) - reshape(target, rows));

    const auto count = static_cast<float>(width());
    const auto counts = std::bit_cast<std::array<float, 4>>(ops::LossTerm{.targets = count, .count = count});
    const ops::Tensor terms = pad(sum(costs, {1}, true), 1, 0, 3) + ops::constant(graph, {4}, counts);
    if (!with_gradient) return {terms.id()};
    return {terms.id(), ops::grad({costs}, {output}, {full_like(costs, 1)}).front().id()};
  }

  ChanceLevel chance(const Dataset& train, const std::optional<Dataset>& eval) const override {
    const BestConstant best(train, function_.of_number);
    return {.loss = best.training_loss(),
            .name = "the error of the best constant answer",
            .eval_loss = eval ? std::optional(best.loss_on(*eval)) : std::nullopt,
            .rarest_loss = function_.of_number(train.targets().reach) / static_cast<double>(width())};
  }

  std::unique_ptr<OutputMetrics> output_metrics(const Encoding& encoding) const override {
    return std::make_unique<ErrorMetrics>(encoding);
  }

 private:
  ErrorFunction function_;
};

}  // namespace

LossOptions error_loss(ErrorFunction function) {
  return {.targets = {.type = TargetRequest::Type::values},
          .fit = [function = std::move(function)](const ModelOutline& model) {
            return std::make_shared<ErrorRegression>(model, function);
          }};
}

}  // namespace lockstep::losses
