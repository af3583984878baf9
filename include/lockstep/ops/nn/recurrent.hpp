#pragma once

#include <optional>
#include <vector>

#include "lockstep/ops/tensor.hpp"

namespace lockstep::ops {

enum class Cell { rnn_tanh, rnn_relu, gru, lstm };

/// One direction of one layer, with its gates in PyTorch's order.
struct RecurrentLayer {
  Cell cell = Cell::rnn_tanh;
  Tensor weight_ih;
  Tensor weight_hh;
  std::optional<Tensor> bias_ih;
  std::optional<Tensor> bias_hh;
  std::optional<Tensor> weight_hr;  ///< An LSTM's projection.
  bool reverse = false;
};

struct Unrolled {
  Tensor outputs;
  std::vector<Tensor> state;  ///< After the last step.
};

/// Runs a layer over x [time, n, features] or [n, time, features]. `state` is h, and for an LSTM also c, each
/// [n, width]. Every step has ops of its own, so the graph grows with the length.
Unrolled unroll(const RecurrentLayer& layer, Tensor x, int time_dim, std::vector<Tensor> state);

}  // namespace lockstep::ops
