#include "aten/math/activations.hpp"

#include <limits>

#include "aten/math/axes.hpp"
#include "lockstep/ops/math/functions.hpp"
#include "lockstep/ops/math/reductions.hpp"

namespace lockstep::aten {
namespace {

namespace activations = ops::activations;

// The constants of Klambauer et al., "Self-normalizing neural networks".
constexpr double selu_alpha = 1.6732632423543773;
constexpr double selu_scale = 1.0507009873554805;

std::function<Results(Call&)> plain(const ops::ActivationFunction& function) {
  return [=](Call& c) { return activate(c, function); };
}

Results elu(Call& c) {
  return activate(c, activations::elu(c.number("alpha", 1), c.number("scale", 1), c.number("input_scale", 1)));
}

Results celu(Call& c) { return activate(c, activations::elu(c.number("alpha", 1), 1, 1 / c.number("alpha", 1))); }

Results softplus(Call& c) { return activate(c, activations::softplus(c.number("beta", 1), c.number("threshold", 20))); }

Results hardtanh(Call& c) {
  return activate(c, activations::hardtanh(c.number("min_val", -1), c.number("max_val", 1)));
}

Results threshold(Call& c) { return activate(c, activations::threshold(c.number("threshold"), c.number("value"))); }

Results leaky_relu(Call& c) { return activate(c, activations::leaky_relu(c.number("negative_slope", 0.01))); }

Results prelu(Call& c) {
  Shape channels(c.tensor().dim(), 1);
  if (channels.size() > 1) channels[1] = c.tensor("weight").numel();
  const Tensor slope = reshape(c.tensor("weight"), channels);
  return activate(c, {.apply = [=](Tensor x) { return where(x > 0, x, x * slope); }});
}

Results hardshrink(Call& c) {
  const double lambda = c.number("lambd", 0.5);
  return activate(c, {.apply = [=](Tensor x) { return where(abs(x) <= lambda, 0, x); }});
}

Results softshrink(Call& c) {
  const double lambda = c.number("lambd", 0.5);
  return activate(c, {.apply = [=](Tensor x) { return where(abs(x) <= lambda, 0, x - (sign(x) * lambda)); }});
}

Results glu(Call& c) {
  const Tensor x = c.tensor();
  const int dim = c.dim("dim", -1);
  const int64_t half = x.size(dim) / 2;
  return slice(x, dim, 0, half) * sigmoid(slice(x, dim, half, 2 * half));
}

Results softmax_row(Call& c, Tensor (*function)(Tensor, int)) {
  c.ignore("half_to_float");
  return along(c, c.dim(), [&](Tensor x, int dim) { return function(as_result(c, x), dim); });
}

// It gives zeros where a whole line is masked.
Tensor safe_softmax(Tensor x, int dim) {
  const Tensor is_masked = all(x == -std::numeric_limits<double>::infinity(), {dim}, true);
  return where(is_masked, 0, softmax(where(is_masked, 0, x), dim));
}

}  // namespace

Tensor activate(Call& c, const ops::ActivationFunction& function) {
  const Tensor x = c.tensor();
  const Tensor y = function.apply(x);
  if (x.dtype() == DType::f32) c.front_end().activation(x, y, function.live);
  return y;
}

Family activation_rows() {
  return {
      "Activations",
      {
          {"relu", plain(activations::relu())},
          {"relu6", plain(activations::hardtanh(0, 6))},
          {"leaky_relu", leaky_relu},
          {"prelu", prelu},
          {"elu", elu},
          {"celu", celu},
          {"selu", plain(activations::elu(selu_alpha, selu_scale, 1))},
          {"silu", plain(activations::silu())},
          {"mish", plain(activations::mish())},
          {"softplus", softplus},
          {"tanh", plain(activations::tanh())},
          {"sigmoid special_expit", plain(activations::sigmoid())},
          // Not reported to the stall guard: it is mostly a loss, which saturates once it has learnt.
          {"log_sigmoid", [](Call& c) { return log_sigmoid(c.tensor()); }},
          {"hardtanh", hardtanh},
          {"hardsigmoid", plain(activations::hardsigmoid())},
          {"hardswish", plain(activations::hardswish())},
          {"hardshrink", hardshrink},
          {"softshrink", softshrink},
          {"threshold", threshold},
          {"glu", glu},
          {"softmax _softmax special_softmax", [](Call& c) { return softmax_row(c, ops::softmax); }},
          {"log_softmax _log_softmax special_log_softmax", [](Call& c) { return softmax_row(c, ops::log_softmax); }},
          {"_safe_softmax", [](Call& c) { return softmax_row(c, safe_softmax); }},
      }};
}

}  // namespace lockstep::aten
