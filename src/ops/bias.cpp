#include "lockstep/ops/bias.hpp"

namespace lockstep::ops {

std::vector<TensorType> BiasGradient::infer(std::span<const TensorType> inputs) const {
  return {{.shape = {inputs[0].shape.at(axis)}}};
}

}  // namespace lockstep::ops
