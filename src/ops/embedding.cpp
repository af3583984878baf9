#include "lockstep/ops/embedding.hpp"

#include "lockstep/core/error.hpp"
#include "lockstep/graph/graph.hpp"
#include "lockstep/ops/tensor.hpp"

namespace lockstep::ops {

std::vector<TensorType> Embedding::infer(std::span<const TensorType> inputs) const {
  if (inputs[0].dtype != DType::i32) {
    refuse("needs integer ids, but gets real numbers {}\n  Make it the first layer, on tokens or edges.",
           to_batch_string(inputs[0].shape));
  }
  Shape shape = inputs[0].shape;
  shape.push_back(inputs[1].shape.at(1));
  return {{.shape = shape}};
}

InputGradients Embedding::gradient(Graph& graph, const GradientRequest& request) const {
  const EmbeddingGradient scatter(graph.shape(request.inputs[1])[0], false);
  Tensor ids(graph, request.inputs[0]);
  if (padding_idx) ids = where(ids == *padding_idx, -1, ids);
  return {std::nullopt, graph.add(scatter, {request.output_gradient(), ids.id()})};
}

std::vector<TensorType> EmbeddingGradient::infer(std::span<const TensorType> inputs) const {
  const TensorType table{.shape = {rows, inputs[0].shape.back()}};
  expect(inputs[1].dtype == DType::i32 && inputs[1].elements() * table.shape[1] == inputs[0].elements(),
         "an embedding's gradient has one id for each row");
  expect(accumulates ? inputs.size() == 3 && inputs[2] == table : inputs.size() == 2,
         "an embedding's gradient is added to a table of its shape");
  return {table};
}

std::vector<TensorType> PositionEmbedding::infer(std::span<const TensorType> inputs) const {
  const Shape& x = inputs[0].shape;
  const Shape& weight = inputs[1].shape;
  if (x.size() != 3 || inputs[0].dtype != DType::f32) {
    refuse("needs [batch, tokens, features], but gets {}\n  Put it after an embedding layer.", to_batch_string(x));
  }
  expect(x[2] == weight.at(1), "a position embedding is as wide as its input");
  if (x[1] > weight[0]) {
    refuse("has {} positions, but gets {} tokens\n  Shorten the data's context, or give the model more positions.",
           weight[0], x[1]);
  }
  return {inputs[0]};
}

InputGradients PositionEmbedding::gradient(Graph& graph, const GradientRequest& request) const {
  expect(request.inputs.size() == 2, "training starts at the first position");
  InputGradients gradients{request.output_gradient(), std::nullopt};
  if (request.wanted[1]) {
    gradients[1] = graph.add(PositionEmbeddingGradient(graph.shape(request.inputs[1])[0]), {request.output_gradient()});
  }
  return gradients;
}

std::vector<TensorType> PositionEmbeddingGradient::infer(std::span<const TensorType> inputs) const {
  return {{.shape = {positions, inputs[0].shape.at(2)}}};
}

std::vector<ValueId> Embedding::decompose(Graph& graph, std::span<const ValueId> inputs) const {
  return {index_select({graph, inputs[1]}, 0, {graph, inputs[0]}).id()};
}

std::vector<ValueId> PositionEmbedding::decompose(Graph& graph, std::span<const ValueId> inputs) const {
  const Tensor x(graph, inputs[0]);
  Tensor positions = arange(graph, x.size(1));
  if (inputs.size() > 2) positions = positions + Tensor(graph, inputs[2]);
  return {(x + index_select({graph, inputs[1]}, 0, positions)).id()};
}

std::vector<ValueId> PositionEmbeddingGradient::decompose(Graph& graph, std::span<const ValueId> inputs) const {
  const Tensor dy(graph, inputs[0]);
  return {pad(sum(dy, {0}), 0, 0, positions - dy.size(1)).id()};
}

}  // namespace lockstep::ops
