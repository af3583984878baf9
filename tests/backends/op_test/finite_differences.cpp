#include "backends/op_test/finite_differences.hpp"

#include <algorithm>
#include <cmath>
#include <stdexcept>

#include "backends/op_test/run.hpp"
#include "backends/op_test/tensors.hpp"
#include "lockstep/backends/reference/backend.hpp"
#include "lockstep/ops/loss.hpp"
#include "lockstep/ops/tensor.hpp"

namespace lockstep::test {
namespace {

// Wide, since the outputs are floats: rounding and curvature then each add about 1e-4.
constexpr float perturbation = 1.0F / 128;
constexpr int64_t probes_per_input = 12;

// The gradients of the sum over the op's first output, weighted by `dy`.
struct Gradients {
  HostTensor dy;
  std::vector<HostTensor> by_input;
};

// Ids have no gradient.
std::vector<size_t> differentiated_inputs(const OpCase& op_case) {
  std::vector<size_t> inputs;
  for (size_t input = 0; input < op_case.differentiable; ++input) {
    if (op_case.inputs[input].type.dtype == DType::f32) inputs.push_back(input);
  }
  return inputs;
}

Gradients take_gradients(Backend& backend, const OpCase& op_case) {
  Program program;
  for (const HostTensor& input : op_case.inputs) program.add_input(input);
  const std::vector<ValueId> outputs = program.graph.add_node(op_case.op, program.inputs);
  const Shape shape = program.graph.shape(outputs[0]);

  HostTensor dy = HostTensor::zeros("dy", {.shape = shape});
  // A loss gives its own gradient.
  if (outputs.size() == 2 && program.graph.shape(outputs[1]) == op_case.inputs[0].type.shape) {
    for (ops::LossTerm& term : dy.values<ops::LossTerm>()) term.loss = 1;
    program.results = {outputs[1]};
  } else {
    dy = RandomTensors().uniform(shape);
    std::vector<ValueId> sources;
    for (const size_t input : differentiated_inputs(op_case)) sources.push_back(program.inputs[input]);
    const ValueId dy_value = program.add_input(dy);
    program.results = ops::ids_of(
        ops::grad({{program.graph, outputs[0]}}, ops::tensors_of(program.graph, sources), {{program.graph, dy_value}}));
  }
  return {.dy = dy, .by_input = run(backend, program)};
}

double central_difference(OpCase op_case, const HostTensor& dy, size_t input, int64_t index) {
  const std::unique_ptr<Backend> oracle = reference::make_backend();
  float& value = op_case.inputs[input].values<float>()[index];
  const float above = value + perturbation;
  const float below = value - perturbation;
  const auto weighted_sum_at = [&](float moved) {
    value = moved;
    const HostTensor y = outputs_of(*oracle, op_case).front();
    const std::span<const float> weights = dy.values<float>();
    double sum = 0;
    size_t i = 0;
    for (const double element : y.values<float>()) sum += element * weights[i++];
    return sum;
  };
  return (weighted_sum_at(above) - weighted_sum_at(below)) / (above - below);
}

}  // namespace

void check_gradient(Backend& backend, const OpCase& op_case, double tolerance) {
  const Gradients gradients = take_gradients(backend, op_case);
  size_t next = 0;
  for (const size_t input : differentiated_inputs(op_case)) {
    const std::span<const float> gradient = gradients.by_input.at(next++).values<float>();
    const int64_t probes = std::min<int64_t>(std::ssize(gradient), probes_per_input);
    for (int64_t probe = 0; probe < probes; ++probe) {
      const int64_t index = probe * (std::ssize(gradient) - 1) / std::max<int64_t>(probes - 1, 1);
      const double expected = central_difference(op_case, gradients.dy, input, index);
      if (std::abs(gradient[index] - expected) <= tolerance * (1 + std::abs(expected))) continue;
      throw std::runtime_error(fmt::format("input {}, element {} has {}, but finite differences give {}", input, index,
                                           gradient[index], expected));
    }
  }
}

}  // namespace lockstep::test
