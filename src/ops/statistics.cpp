#include "lockstep/ops/statistics.hpp"

#include "lockstep/core/error.hpp"

namespace lockstep::ops {

std::vector<TensorType> AddToLossSums::infer(std::span<const TensorType> inputs) const {
  expect(inputs[1] == record_type<LossSums>(), "terms are added to the loss sums");
  return {inputs[1]};
}

std::vector<TensorType> CheckFinite::infer(std::span<const TensorType> inputs) const {
  expect(inputs[1] == record_type<LossSums>(), "the flag is kept in the loss sums");
  return {inputs[1]};
}

std::vector<TensorType> SumSquares::infer(std::span<const TensorType> /*inputs*/) const {
  return {{.shape = {std::ssize(segments)}, .dtype = DType::f64}};
}

std::vector<TensorType> UnitStatistics::infer(std::span<const TensorType> inputs) const {
  const Shape& x = inputs[0].shape;
  return {{.shape = {x.size() == 4 ? x[1] : x.back(), sizeof(UnitSummary) / sizeof(float)}}};
}

}  // namespace lockstep::ops
