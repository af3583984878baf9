#include "lockstep/ops/update.hpp"

#include <cmath>

#include "backends/reference/kernels.hpp"
#include "lockstep/core/step_report.hpp"

namespace lockstep::reference {
namespace {

// One weight with its part of the optimizer's state.
struct Element {
  double weight;
  double gradient;
  double first_moment;
  double second_moment;
};

void step_sgd(const ops::UpdateRule& rule, const ops::StepState& state, Element& element) {
  auto& [w, g, m, v] = element;
  g += rule.weight_decay * w;
  m = (rule.momentum * m) + g;
  w -= state.learning_rate * (rule.nesterov ? g + (rule.momentum * m) : m);
}

void step_adam(const ops::UpdateRule& rule, const ops::StepState& state, Element& element) {
  auto& [w, g, m, v] = element;
  if (rule.optimizer == ops::Optimizer::adamw) {
    w *= 1 - (state.learning_rate * rule.weight_decay);
  } else {
    g += rule.weight_decay * w;
  }
  m = (rule.beta1 * m) + ((1 - rule.beta1) * g);
  v = (rule.beta2 * v) + ((1 - rule.beta2) * g * g);
  w -= state.learning_rate / state.first_correction * m / (std::sqrt(v / state.second_correction) + rule.eps);
}

ops::UpdateEffect update(const ops::UpdateRule& rule, int64_t count, const KernelArguments& arguments) {
  const ops::StepState& state = *arguments.input<ops::StepState>(0);
  ops::UpdateEffect effect{};
  if (state.outcome != static_cast<double>(StepOutcome::applied)) return effect;

  const auto step = rule.optimizer == ops::Optimizer::sgd ? step_sgd : step_adam;
  for (int64_t i = 0; i < count; ++i) {
    float& weight = arguments.output(1)[i];
    Element element{.weight = weight,
                    .gradient = arguments.input(1)[i] * state.gradient_scale,
                    .first_moment = rule.moments() > 0 ? arguments.output(2)[i] : 0,
                    .second_moment = rule.moments() > 1 ? arguments.output(3)[i] : 0};
    step(rule, state, element);

    const auto new_weight = static_cast<float>(element.weight);
    if (new_weight != weight) effect.changed = 1;
    if (!std::isfinite(new_weight)) effect.nonfinite = 1;
    weight = new_weight;
    if (rule.moments() > 0) arguments.output(2)[i] = static_cast<float>(element.first_moment);
    if (rule.moments() > 1) arguments.output(3)[i] = static_cast<float>(element.second_moment);
  }
  return effect;
}

}  // namespace

Kernel prepare_update(const KernelRequest& request) {
  const ops::UpdateRule rule = request.op_as<ops::Update>().rule;
  const int64_t count = request.inputs[1].elements();
  return {.launch = [=](Stream&, const KernelArguments& arguments) {
    *arguments.output<ops::UpdateEffect>(0) = update(rule, count, arguments);
  }};
}

}  // namespace lockstep::reference
