#include "lockstep/ops/loss.hpp"

#include <algorithm>
#include <cmath>

#include "lockstep/device/kernel.hpp"

namespace lockstep::reference {
namespace {

// `gradient` may be null.
ops::LossTerm cross_entropy(const ops::CrossEntropyOptions& op, std::span<const float> logits, int64_t label,
                            float* gradient) {
  if (label == op.ignore_index) {
    if (gradient != nullptr) std::fill_n(gradient, logits.size(), 0.0F);
    return {};
  }
  const auto first_largest = std::ranges::max_element(logits);
  const double largest = *first_largest;
  const double smoothing = op.label_smoothing;
  const auto weight = [&](int64_t i) { return op.class_weights.empty() ? 1 : op.class_weights[i]; };
  const auto target = [&](int64_t i) {
    return weight(i) * ((i == label ? 1 - smoothing : 0) + (smoothing / static_cast<double>(logits.size())));
  };
  double exponentials = 0;
  double targets = 0;
  for (int64_t i = 0; i < std::ssize(logits); ++i) {
    exponentials += std::exp(logits[i] - largest);
    targets += target(i);
  }

  double loss = 0;
  for (int64_t i = 0; i < std::ssize(logits); ++i) {
    const double log_probability = logits[i] - largest - std::log(exponentials);
    // A class that a logit of −∞ rules out costs nothing unless it is a target.
    if (i == label || smoothing > 0) loss -= target(i) * log_probability;
    if (gradient != nullptr) gradient[i] = static_cast<float>((targets * std::exp(log_probability)) - target(i));
  }
  const bool hit = !std::isnan(loss) && first_largest - logits.begin() == label;
  return {.loss = static_cast<float>(loss), .targets = weight(label), .hits = hit ? 1.0F : 0.0F, .count = 1};
}

struct ElementLoss {
  double loss;
  double gradient;
  bool hit = false;
};

ElementLoss squared_error(double prediction, double target) {
  const double error = prediction - target;
  return {.loss = error * error, .gradient = 2 * error};
}

ElementLoss binary_cross_entropy(double logit, double target) {
  return {.loss = std::max(logit, 0.0) - (logit * target) + std::log1p(std::exp(-std::abs(logit))),
          .gradient = (1 / (1 + std::exp(-logit))) - target,
          .hit = target > 0.5 ? logit > 0 : logit <= 0};
}

Kernel elementwise_loss(const KernelRequest& request, ElementLoss (*loss_of)(double, double)) {
  const int64_t rows = request.inputs[0].shape[0];
  const int64_t width = request.inputs[0].elements() / rows;
  return {.launch = [=](Stream&, const KernelArguments& arguments) {
    for (int64_t row = 0; row < rows; ++row) {
      double loss = 0;
      float hits = 0;
      for (int64_t i = row * width; i < (row + 1) * width; ++i) {
        const ElementLoss element = loss_of(arguments.input(0)[i], arguments.input(1)[i]);
        loss += element.loss;
        if (element.hit) ++hits;
        if (arguments.outputs.size() > 1) arguments.output(1)[i] = static_cast<float>(element.gradient);
      }
      arguments.output<ops::LossTerm>(0)[row] = {.loss = static_cast<float>(loss),
                                                 .targets = static_cast<float>(width),
                                                 .hits = hits,
                                                 .count = static_cast<float>(width)};
    }
  }};
}

}  // namespace

Kernel prepare_cross_entropy(const KernelRequest& request) {
  const auto& op = request.op_as<ops::CrossEntropy>();
  const int64_t rows = request.inputs[1].elements();
  const int64_t classes = request.inputs[0].elements() / rows;
  return {.input_layouts = {op.layout()},
          .output_layouts = {Layout::row_major, op.layout()},
          .launch = [=](Stream&, const KernelArguments& arguments) {
            for (int64_t row = 0; row < rows; ++row) {
              const std::span logits(arguments.input(0) + (row * classes), classes);
              float* gradient = op.with_gradient ? arguments.output(1) + (row * classes) : nullptr;
              arguments.output<ops::LossTerm>(0)[row] =
                  cross_entropy(op.options, logits, arguments.input<int32_t>(1)[row], gradient);
            }
          }};
}

Kernel prepare_squared_error(const KernelRequest& request) { return elementwise_loss(request, squared_error); }

Kernel prepare_bce_with_logits(const KernelRequest& request) { return elementwise_loss(request, binary_cross_entropy); }

Kernel prepare_negative_sampling(const KernelRequest& request) {
  const int64_t edges = request.inputs[0].shape[0];
  const int64_t ends = request.inputs[0].shape[1];
  return {.launch = [=](Stream&, const KernelArguments& arguments) {
    for (int64_t edge = 0; edge < edges; ++edge) {
      const float* scores = arguments.input(0) + (edge * ends);
      double loss = 0;
      float rank = 1;
      for (int64_t end = 0; end < ends; ++end) {
        const ElementLoss element = binary_cross_entropy(scores[end], end == 0 ? 1 : 0);
        loss += element.loss;
        if (end > 0 && !(scores[end] < scores[0])) ++rank;
        if (arguments.outputs.size() > 1)
          arguments.output(1)[(edge * ends) + end] = static_cast<float>(element.gradient);
      }
      arguments.output<ops::LossTerm>(0)[edge] = {
          .loss = static_cast<float>(loss), .targets = 1, .hits = 1 / rank, .count = 1};
    }
  }};
}

}  // namespace lockstep::reference
