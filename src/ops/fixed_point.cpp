#include "lockstep/ops/fixed_point.hpp"

#include "lockstep/core/error.hpp"

namespace lockstep::ops {

std::vector<TensorType> AddFixedPoint::infer(std::span<const TensorType> inputs) const {
  expect(inputs[2] == TensorType{.shape = inputs[0].shape, .dtype = DType::i64}, "each gradient has an integer sum");
  expect(inputs[3] == records_type<FixedPointRange>(std::ssize(segments)), "each tensor has a range");
  return {inputs[2], inputs[3]};
}

std::vector<TensorType> FromFixedPoint::infer(std::span<const TensorType> inputs) const {
  expect(inputs[0] == TensorType{.shape = inputs[3].shape, .dtype = DType::i64}, "each gradient has an integer sum");
  return {inputs[3]};
}

}  // namespace lockstep::ops
