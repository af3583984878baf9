#include "lockstep/ops/bias.hpp"
#include "lockstep/ops/tensor.hpp"

namespace lockstep::ops {

std::vector<TensorType> BiasGradient::infer(std::span<const TensorType> inputs) const {
  return {{.shape = {inputs[0].shape.at(axis)}}};
}

std::vector<ValueId> BiasGradient::decompose(Graph& graph, std::span<const ValueId> inputs) const {
  const Tensor dy(graph, inputs[0]);
  Shape along(dy.dim(), 1);
  along[axis] = dy.shape()[axis];
  return {reshape(sum_to_size(dy, along), {-1}).id()};
}

}  // namespace lockstep::ops
