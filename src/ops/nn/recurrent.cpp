#include "lockstep/ops/nn/recurrent.hpp"

#include <utility>

#include "lockstep/core/error.hpp"
#include "lockstep/ops/functional.hpp"
#include "lockstep/ops/split.hpp"

namespace lockstep::ops {
namespace {

std::vector<Tensor> split_gates(Tensor gates, int64_t count) {
  return split(gates, -1, std::vector<int64_t>(count, gates.size(-1) / count));
}

/// `input` is this step's part of the input's product. Only a GRU has a `bias` left to add to the state's.
std::vector<Tensor> next_state(const RecurrentLayer& layer, Tensor input, std::optional<Tensor> bias,
                               const std::vector<Tensor>& state) {
  const Tensor hidden = linear(state[0], layer.weight_hh, bias);
  if (layer.cell == Cell::gru) {
    const std::vector<Tensor> of_input = split_gates(input, 3);
    const std::vector<Tensor> of_hidden = split_gates(hidden, 3);
    const Tensor reset = sigmoid(of_input[0] + of_hidden[0]);
    const Tensor candidate = tanh(of_input[2] + (reset * of_hidden[2]));
    const Tensor update = sigmoid(of_input[1] + of_hidden[1]);
    return {((state[0] - candidate) * update) + candidate};
  }
  const Tensor total = hidden + input;
  if (layer.cell != Cell::lstm) return {layer.cell == Cell::rnn_relu ? relu(total) : tanh(total)};

  const std::vector<Tensor> gates = split_gates(total, 4);
  const Tensor kept = sigmoid(gates[1]) * state[1];
  const Tensor candidate = tanh(gates[2]);
  const Tensor c = kept + (sigmoid(gates[0]) * candidate);
  const Tensor squashed = tanh(c);
  const Tensor h = sigmoid(gates[3]) * squashed;
  return {layer.weight_hr ? linear(h, *layer.weight_hr, std::nullopt) : h, c};
}

}  // namespace

Unrolled unroll(const RecurrentLayer& layer, Tensor x, int time_dim, std::vector<Tensor> state) {
  if (x.dim() != 3 || x.size(time_dim) == 0) refuse("needs a batch of sequences, but gets {}", to_string(x.shape()));
  if (state.size() != (layer.cell == Cell::lstm ? 2U : 1U)) refuse("cannot start from {} states", state.size());
  // A GRU's reset gate also multiplies the bias.
  const bool joins_biases = layer.cell != Cell::gru && layer.bias_ih && layer.bias_hh;
  const Tensor products = linear(x, layer.weight_ih, joins_biases ? *layer.bias_ih + *layer.bias_hh : layer.bias_ih);

  // Each step's part of the products is replaced by its output.
  std::vector<Tensor> steps = split(products, time_dim, std::vector<int64_t>(x.size(time_dim), 1));
  for (Tensor& part : state) part = unsqueeze(part, time_dim);
  for (size_t index = 0; index < steps.size(); ++index) {
    Tensor& step = steps[layer.reverse ? steps.size() - 1 - index : index];
    state = next_state(layer, step, joins_biases ? std::nullopt : layer.bias_hh, state);
    step = state[0];
  }
  for (Tensor& part : state) part = squeeze(part, time_dim);
  return {.outputs = cat(steps, time_dim), .state = std::move(state)};
}

}  // namespace lockstep::ops
