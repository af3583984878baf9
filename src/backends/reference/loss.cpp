#include "lockstep/ops/loss.hpp"

#include <algorithm>
#include <cmath>

#include "backends/reference/kernels.hpp"

namespace lockstep::reference {
namespace {

// `gradient` may be null.
ops::LossTerm cross_entropy(std::span<const float> logits, int64_t label, double smoothing, float* gradient) {
  const auto first_largest = std::ranges::max_element(logits);
  const double largest = *first_largest;
  double exponentials = 0;
  for (const float logit : logits) exponentials += std::exp(logit - largest);

  double loss = 0;
  for (int64_t i = 0; i < std::ssize(logits); ++i) {
    const double log_probability = logits[i] - largest - std::log(exponentials);
    const double target = (i == label ? 1 - smoothing : 0) + (smoothing / static_cast<double>(logits.size()));
    // A class that a logit of −∞ rules out costs nothing unless it is a target.
    if (target > 0) loss -= target * log_probability;
    if (gradient != nullptr) gradient[i] = static_cast<float>(std::exp(log_probability) - target);
  }
  const bool hit = !std::isnan(loss) && first_largest - logits.begin() == label;
  return {.loss = static_cast<float>(loss), .targets = 1, .hits = hit ? 1.0F : 0.0F};
}

}  // namespace

Kernel prepare_cross_entropy(const KernelRequest& request) {
  const auto& op = request.op_as<ops::CrossEntropy>();
  const int64_t rows = request.inputs[1].elements();
  const int64_t classes = request.inputs[0].shape.back();
  return {.launch = [=](Stream&, const KernelArguments& arguments) {
    for (int64_t row = 0; row < rows; ++row) {
      const std::span logits(arguments.input(0) + (row * classes), classes);
      float* gradient = op.with_gradient ? arguments.output(1) + (row * classes) : nullptr;
      arguments.output<ops::LossTerm>(0)[row] =
          cross_entropy(logits, arguments.input<int32_t>(1)[row], op.label_smoothing, gradient);
    }
  }};
}

Kernel prepare_squared_error(const KernelRequest& request) {
  const bool with_gradient = request.op_as<ops::SquaredError>().with_gradient;
  const int64_t rows = request.inputs[0].shape[0];
  const int64_t width = request.inputs[0].elements() / rows;
  return {.launch = [=](Stream&, const KernelArguments& arguments) {
    for (int64_t row = 0; row < rows; ++row) {
      double loss = 0;
      for (int64_t i = row * width; i < (row + 1) * width; ++i) {
        const double error = static_cast<double>(arguments.input(0)[i]) - arguments.input(1)[i];
        loss += error * error;
        if (with_gradient) arguments.output(1)[i] = static_cast<float>(2 * error);
      }
      arguments.output<ops::LossTerm>(0)[row] = {
          .loss = static_cast<float>(loss), .targets = static_cast<float>(width), .hits = 0};
    }
  }};
}

}  // namespace lockstep::reference
