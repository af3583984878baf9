#pragma once

#include <string_view>
#include <utility>

#include "backends/op_test/op_test.hpp"
#include "backends/op_test/tensors.hpp"

namespace lockstep::test {

struct Checks {
  double tolerance = 0;
  size_t differentiable = 0;
};

template <typename ConcreteOp>
OpCase make_case(ConcreteOp op, std::string_view what, std::vector<HostTensor> inputs, const Checks& checks = {}) {
  OpCase row{.inputs = std::move(inputs), .tolerance = checks.tolerance, .differentiable = checks.differentiable};
  row.name = fmt::format("{}, {}", op.kind(), what);
  row.op = std::make_shared<const ConcreteOp>(std::move(op));
  return row;
}

struct Table {
  template <typename ConcreteOp>
  void add(ConcreteOp op, std::string_view what, std::vector<HostTensor> inputs, const Checks& checks = {}) {
    rows.push_back(make_case(std::move(op), what, std::move(inputs), checks));
  }

  std::vector<OpCase> rows;
  RandomTensors random;
};

/// The primitives, and expressions that `compile` fuses.
void add_primitive_cases(Table& table);
/// Matrix products, convolutions and pooling.
void add_layer_cases(Table& table);
/// Batch norm, average pooling, concat and normalising bytes.
void add_image_cases(Table& table);
/// Pointwise chains, dropout, reorders and losses.
void add_element_cases(Table& table);
/// Dense, packed and cached attention.
void add_attention_cases(Table& table);
/// RMS norm, rotary positions and SwiGLU.
void add_decoder_cases(Table& table);
/// Embeddings, layer norm, edges and their losses.
void add_token_cases(Table& table);
/// What follows the backward pass: statistics, fixed point, the decision and the update.
void add_step_cases(Table& table);

}  // namespace lockstep::test
