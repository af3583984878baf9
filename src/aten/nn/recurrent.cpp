#include "lockstep/ops/nn/recurrent.hpp"

#include <span>
#include <utility>

#include "aten/random/source.hpp"
#include "aten/table.hpp"
#include "lockstep/core/error.hpp"
#include "lockstep/ops/shapes.hpp"

namespace lockstep::aten {
namespace {

std::vector<Tensor> read_state(Call& c, ops::Cell cell) {
  return cell == ops::Cell::lstm ? c.tensors("hx") : std::vector{c.tensor("hx")};
}

/// Each layer's directions in turn.
std::vector<ops::RecurrentLayer> read_layers(Call& c, ops::Cell cell, int64_t directions) {
  const std::vector<Tensor> weights = c.tensors("params");
  const int64_t layers = c.integer("num_layers");
  const bool has_biases = c.flag("has_biases");
  const int64_t usual = has_biases ? 4 : 2;
  const int64_t each = layers > 0 ? std::ssize(weights) / layers / directions : 0;
  const bool projects = cell == ops::Cell::lstm && each == usual + 1;
  if ((each != usual && !projects) || each * layers * directions != std::ssize(weights)) {
    refuse("has {} weights for {} layers", weights.size(), layers);
  }
  std::vector<ops::RecurrentLayer> all;
  for (int64_t index = 0; index < layers * directions; ++index) {
    const std::span own = std::span(weights).subspan(index * each, each);
    all.push_back({.cell = cell, .weight_ih = own[0], .weight_hh = own[1], .reverse = index % directions == 1});
    if (has_biases) {
      all.back().bias_ih = own[2];
      all.back().bias_hh = own[3];
    }
    if (projects) all.back().weight_hr = own.back();
  }
  return all;
}

template <ops::Cell Kind>
Results recurrent_row(Call& c) {
  if (c.overload() == "data") {
    refuse("gets a packed sequence, whose shape depends on the data\n  Pass the padded batch, and mask the outputs.");
  }
  const int64_t directions = c.flag("bidirectional") ? 2 : 1;
  const std::vector<ops::RecurrentLayer> layers = read_layers(c, Kind, directions);
  const std::vector<Tensor> initial = read_state(c, Kind);
  const int time_dim = c.flag("batch_first") ? 1 : 0;
  const double p = c.number("dropout");
  const bool drops = c.training("train") && p != 0;

  Tensor x = c.tensor("input");
  std::vector<Tensor> outputs;
  std::vector<std::vector<Tensor>> last(initial.size());
  for (int64_t index = 0; index < std::ssize(layers); ++index) {
    std::vector<Tensor> state = initial;
    for (Tensor& part : state) part = select(part, 0, index);
    const ops::Unrolled unrolled = unroll(layers[index], x, time_dim, std::move(state));
    for (size_t part = 0; part < last.size(); ++part) last[part].push_back(unrolled.state[part]);
    outputs.push_back(unrolled.outputs);
    if (std::ssize(outputs) < directions) continue;
    x = cat(std::exchange(outputs, {}), -1);
    if (drops && index + 1 < std::ssize(layers)) x = dropout(x, p, result_source(c).stream(index));
  }
  std::vector<Tensor> results{x};
  for (const std::vector<Tensor>& part : last) results.push_back(stack(part, 0));
  return results;
}

template <ops::Cell Kind>
Results cell_row(Call& c) {
  const ops::RecurrentLayer layer{.cell = Kind,
                                  .weight_ih = c.tensor("w_ih"),
                                  .weight_hh = c.tensor("w_hh"),
                                  .bias_ih = c.optional_tensor("b_ih"),
                                  .bias_hh = c.optional_tensor("b_hh")};
  const Tensor step = unsqueeze(c.tensor("input"), 1);
  return unroll(layer, step, 1, read_state(c, Kind)).state;
}

}  // namespace

Family recurrent_rows() {
  using enum ops::Cell;
  return {"Recurrent layers",
          {
              {"rnn_tanh", recurrent_row<rnn_tanh>},
              {"rnn_relu", recurrent_row<rnn_relu>},
              {"gru", recurrent_row<gru>},
              {"lstm", recurrent_row<lstm>},
              {"rnn_tanh_cell", cell_row<rnn_tanh>},
              {"rnn_relu_cell", cell_row<rnn_relu>},
              {"gru_cell", cell_row<gru>},
              {"lstm_cell", cell_row<lstm>},
          }};
}

}  // namespace lockstep::aten
