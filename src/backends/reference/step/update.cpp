#include "lockstep/ops/update.hpp"

#include <algorithm>
#include <cmath>

#include "lockstep/core/step_report.hpp"
#include "lockstep/device/kernel.hpp"

namespace lockstep::reference {
namespace {

// One weight with its part of the optimizer's state.
struct Element {
  double weight;
  double gradient;
  double first_moment;
  double second_moment;
};

// Each of these moves the moments on, and returns the weight's change.

double step_sgd(const ops::UpdateRule& rule, const ops::StepState& state, Element& element) {
  auto& [w, g, m, v] = element;
  g += rule.weight_decay * w;
  m = (rule.momentum * m) + g;
  return -state.learning_rate * (rule.nesterov ? g + (rule.momentum * m) : m);
}

double step_adam(const ops::UpdateRule& rule, const ops::StepState& state, Element& element) {
  auto& [w, g, m, v] = element;
  const bool decoupled = rule.optimizer == ops::Optimizer::adamw;
  if (!decoupled) g += rule.weight_decay * w;
  m = (rule.beta1 * m) + ((1 - rule.beta1) * g);
  v = (rule.beta2 * v) + ((1 - rule.beta2) * g * g);
  const double direction = m / state.first_correction / (std::sqrt(v / state.second_correction) + rule.eps);
  return -state.learning_rate * (direction + (decoupled ? rule.weight_decay * w : 0));
}

void update(const ops::Update& op, const ops::DecayRange& stretch, const KernelArguments& arguments) {
  const ops::StepState& state = *arguments.input<ops::StepState>(0);
  ops::UpdateEffect& effect = *arguments.output<ops::UpdateEffect>(0);
  ops::UpdateRule rule = op.rule;
  rule.weight_decay = stretch.weight_decay;
  const auto step = rule.optimizer == ops::Optimizer::sgd ? step_sgd : step_adam;
  for (int64_t i = stretch.elements.offset; i < stretch.elements.offset + stretch.elements.size; ++i) {
    float& weight = arguments.output(1)[i];
    Element element{.weight = weight,
                    .gradient = arguments.input(1)[i] * state.gradient_scale,
                    .first_moment = rule.moments() > 0 ? arguments.output(2)[i] : 0,
                    .second_moment = rule.moments() > 1 ? arguments.output(3)[i] : 0};
    const auto change = static_cast<float>(step(rule, state, element));

    const float new_weight = weight + change;
    if (new_weight != weight) effect.changed = 1;
    if (!std::isfinite(new_weight)) effect.nonfinite = 1;
    weight = new_weight;
    if (rule.moments() > 0) arguments.output(2)[i] = static_cast<float>(element.first_moment);
    if (rule.moments() > 1) arguments.output(3)[i] = static_cast<float>(element.second_moment);
    if (op.leaves_changes) arguments.output(2 + rule.moments())[i] = change;
  }
}

bool is_applied(const KernelArguments& arguments) {
  return arguments.input<ops::StepState>(0)->outcome == static_cast<double>(StepOutcome::applied);
}

}  // namespace

Kernel prepare_update(const KernelRequest& request) {
  const auto& op = request.op_as<ops::Update>();
  const int64_t count = request.inputs[1].elements();
  const std::vector<ops::DecayRange> stretches = op.stretches(count, round_up<int64_t>(count, 64));
  return {.launch = [=](Stream&, const KernelArguments& arguments) {
    *arguments.output<ops::UpdateEffect>(0) = {};
    if (!is_applied(arguments)) return;
    for (const ops::DecayRange& stretch : stretches) update(op, stretch, arguments);
  }};
}

Kernel prepare_move_averages(const KernelRequest& request) {
  return {
      .launch = [averages = request.op_as<ops::MoveAverages>().averages](Stream&, const KernelArguments& arguments) {
        if (!is_applied(arguments)) return;
        for (const auto& [elements, count, momentum] : averages) {
          const double samples = arguments.input(1)[count];
          for (int64_t i = elements.offset; samples > 0 && i < elements.offset + elements.size; ++i) {
            float& value = arguments.output(0)[i];
            value = i == count ? value + 1
                               : static_cast<float>(std::lerp(value, arguments.input(1)[i] / samples, momentum));
          }
        }
      }};
}

Kernel prepare_scatter_rows(const KernelRequest& request) {
  const int64_t count = request.inputs[0].shape[0];
  const int64_t rows = request.inputs[2].shape[0];
  const int64_t width = request.inputs[2].shape[1];
  return {.launch = [=](Stream&, const KernelArguments& arguments) {
    for (int64_t row = 0; row < count; ++row) {
      const int64_t id = arguments.input<int32_t>(1)[row];
      if (id >= 0 && id < rows)
        std::copy_n(arguments.input(0) + (row * width), width, arguments.output(0) + (id * width));
    }
  }};
}

}  // namespace lockstep::reference
