#pragma once

#include "lockstep/ops/elementwise.hpp"
#include "lockstep/ops/tensor.hpp"

namespace lockstep::ops {

/// Adds an `Elementwise` of one function, whose operands are first cast to the widest of their dtypes and `at_least`.
Tensor apply_scalar(ScalarOp op, const std::vector<Operand>& operands, DType at_least = DType::f32);

}  // namespace lockstep::ops
