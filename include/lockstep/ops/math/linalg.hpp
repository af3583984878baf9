#pragma once

// Of square matrices [..., n, n], by Gauss-Jordan elimination with partial pivoting. It takes n passes, so it is for
// small ones. A singular matrix has an inverse and gradients that are not finite.

#include "lockstep/ops/tensor.hpp"

namespace lockstep::ops {

Tensor inverse(Tensor x);

struct SignedLogarithm {
  Tensor sign;
  Tensor logarithm;
};

/// The determinant's sign, and the logarithm of its size.
SignedLogarithm slogdet(Tensor x);

}  // namespace lockstep::ops
