#include "lockstep/ops/linear.hpp"

#include "lockstep/ops/functional.hpp"

namespace lockstep::ops {
namespace {

Tensor affine_map(const Linear& op, Tensor x, Tensor weight, std::optional<Tensor> bias) {
  const bool is_fused = x.dtype() == DType::f32 && weight.dtype() == DType::f32 && x.dim() >= 2 && weight.dim() == 2 &&
                        x.numel() > 0 && weight.numel() > 0 && x.size(-1) == op.in_features(weight.shape());
  if (is_fused && bias && bias->type() == TensorType{.shape = {op.out_features(weight.shape())}}) {
    return call(op, {x, weight, *bias});
  }
  const Tensor product = is_fused ? call(op, {x, weight}) : matmul(x, weight, {.b = !op.weight_is_transposed});
  return bias ? product + *bias : product;
}

}  // namespace

Tensor linear(Tensor x, Tensor weight, std::optional<Tensor> bias) { return affine_map(Linear(), x, weight, bias); }

Tensor addmm(std::optional<Tensor> bias, Tensor a, Tensor b) { return affine_map(Linear(true), a, b, bias); }

}  // namespace lockstep::ops
