#include "lockstep/ops/update.hpp"

#include <algorithm>
#include <array>
#include <cmath>

#include "lockstep/core/step_report.hpp"
#include "lockstep/device/kernel.hpp"

namespace lockstep::reference {
namespace {

bool is_applied(const KernelArguments& arguments) {
  return arguments.input<ops::StepState>(0)->outcome == static_cast<double>(StepOutcome::applied);
}

// One weight, with all that its update depends on.
struct Element {
  double weight;
  double gradient;
  double lr;
  double weight_decay;
  double step;
  std::array<double, 2> state;
};

// `change_of(element)` also moves the element's state on.
template <typename ChangeOf>
Kernel update_by(const ops::Update& op, ChangeOf change_of) {
  return {
      .launch = [scope = op.scope, tensors = op.state_tensors, change_of](Stream&, const KernelArguments& arguments) {
        if (!is_applied(arguments)) return;
        const ops::StepState& step = *arguments.input<ops::StepState>(0);
        ops::UpdateEffect& effect = *arguments.output<ops::UpdateEffect>(0);
        for (const ops::UpdateRange& range : scope.ranges) {
          for (int64_t i = 0; i < range.elements.size; ++i) {
            float& gradient = arguments.output(1)[range.elements.offset + i];
            float& weight = arguments.output(2)[range.elements.offset + i];
            const auto state = [&](size_t tensor) -> float& {
              return arguments.output(3 + tensor)[range.state_offset + i];
            };
            Element element{.weight = weight,
                            .gradient = gradient * step.gradient_scale,
                            .lr = step.learning_rate * scope.lr_scale,
                            .weight_decay = range.weight_decay,
                            .step = step.updates,
                            .state = {}};
            for (size_t tensor = 0; tensor < tensors; ++tensor) element.state.at(tensor) = state(tensor);
            const auto change = static_cast<float>(change_of(element));
            for (size_t tensor = 0; tensor < tensors; ++tensor)
              state(tensor) = static_cast<float>(element.state[tensor]);

            const float new_weight = weight + change;
            if (new_weight != weight) effect.changed = 1;
            if (!std::isfinite(new_weight)) effect.nonfinite = 1;
            weight = new_weight;
            if (scope.leaves_changes) gradient = change;
          }
        }
      }};
}

}  // namespace

Kernel prepare_sgd_update(const KernelRequest& request) {
  const auto& op = request.op_as<ops::SgdUpdate>();
  return update_by(op, [sgd = op.options](Element& element) {
    const double g = element.gradient + (element.weight_decay * element.weight);
    double& m = element.state[0];
    m = (sgd.momentum * m) + g;
    return -element.lr * (sgd.nesterov ? g + (sgd.momentum * m) : m);
  });
}

Kernel prepare_adam_update(const KernelRequest& request) {
  const auto& op = request.op_as<ops::AdamUpdate>();
  return update_by(op, [adam = op.options](Element& element) {
    const double decay = element.weight_decay * element.weight;
    const double g = element.gradient + (adam.decoupled_weight_decay ? 0 : decay);
    auto& [m, v] = element.state;
    m = (adam.beta1 * m) + ((1 - adam.beta1) * g);
    v = (adam.beta2 * v) + ((1 - adam.beta2) * g * g);
    const double direction = m / (1 - std::pow(adam.beta1, element.step)) /
                             (std::sqrt(v / (1 - std::pow(adam.beta2, element.step))) + adam.eps);
    return -element.lr * (direction + (adam.decoupled_weight_decay ? decay : 0));
  });
}

Kernel prepare_computed_update(const KernelRequest& request) {
  return update_by(request.op_as<ops::ComputedUpdate>(), [](const Element& element) { return element.state[0]; });
}

Kernel prepare_step_scalars(const KernelRequest& /*request*/) {
  return {.launch = [](Stream&, const KernelArguments& arguments) {
    const ops::StepState& step = *arguments.input<ops::StepState>(0);
    *arguments.output(0) = static_cast<float>(step.learning_rate);
    *arguments.output(1) = static_cast<float>(step.gradient_scale);
    *arguments.output(2) = static_cast<float>(step.updates);
  }};
}

Kernel prepare_moving_average(const KernelRequest& request) {
  const double decay = request.op_as<ops::MovingAverage>().decay;
  const int64_t count = request.inputs[1].elements();
  return {.launch = [=](Stream&, const KernelArguments& arguments) {
    if (!is_applied(arguments)) return;
    const bool copies = decay == 0 || arguments.input<ops::StepState>(0)->averaged == 1;
    for (int64_t i = 0; i < count; ++i) {
      const float value = arguments.input(1)[i];
      float& average = arguments.output(0)[i];
      average = copies ? value : static_cast<float>((decay * average) + ((1 - decay) * value));
    }
  }};
}

Kernel prepare_update_statistics(const KernelRequest& request) {
  const auto& op = request.op_as<ops::UpdateStatistics>();
  return {.launch = [statistics = op.statistics](Stream&, const KernelArguments& arguments) {
    if (!is_applied(arguments)) return;
    for (const auto& [elements, count, momentum] : statistics) {
      const double samples = arguments.input(1)[count];
      for (int64_t i = elements.offset; samples > 0 && i < elements.offset + elements.size; ++i) {
        float& value = arguments.output(0)[i];
        value =
            i == count ? value + 1 : static_cast<float>(std::lerp(value, arguments.input(1)[i] / samples, momentum));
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
