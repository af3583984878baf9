#include "lockstep/ops/math/linalg.hpp"

#include "lockstep/core/error.hpp"
#include "lockstep/ops/math/custom_gradient.hpp"
#include "lockstep/ops/math/reductions.hpp"
#include "lockstep/ops/shapes.hpp"

namespace lockstep::ops {
namespace {

struct Elimination {
  Tensor inverse;
  Tensor pivots;  ///< [..., n], each negated if its row was swapped, so that their product is the determinant.
};

Elimination eliminate(Tensor x) {
  constexpr int64_t most_rows = 512;
  const int64_t n = x.size(-1);
  if (x.size(-2) != n || n > most_rows) {
    refuse("needs square matrices of at most {} rows, but gets {}", most_rows, to_string(x.shape()));
  }
  if (n == 0) return {x, sum(x, {-1})};
  const Tensor rows = positions_along(x, -2);
  Tensor both = cat({detach(x), expand(cast(rows == positions_along(x, -1), DType::f32), x.shape())}, -1);
  std::vector<Tensor> pivots;
  for (int64_t k = 0; k < n; ++k) {
    const Tensor best = argmax(where(rows < k, -1, abs(narrow(both, -1, k, 1))), -2, true);
    both = gather(both, -2, expand(where(rows == k, best, where(rows == best, k, rows)), both.shape()));
    const Tensor column = narrow(both, -1, k, 1);
    const Tensor pivot = narrow(column, -2, k, 1);
    const Tensor row = narrow(both, -2, k, 1) / pivot;
    // A pivot of 0 must not spoil the later ones.
    both = where(rows == k, row, where(column == 0, both, both - (column * row)));
    pivots.push_back(squeeze(where(best == k, pivot, -pivot), -1));
  }
  return {narrow(both, -1, n, n), cat(pivots, -1)};
}

}  // namespace

Tensor inverse(Tensor x) {
  return with_gradient(eliminate(x).inverse, {x}, [](const std::vector<Tensor>&, Tensor y, Tensor dy) {
    return std::vector{-matmul(matmul(y, dy, {.a = true}), y, {.b = true})};
  });
}

SignedLogarithm slogdet(Tensor x) {
  const Elimination steps = eliminate(x);
  const Tensor logarithm = sum(log(abs(steps.pivots)), {-1});
  const auto backward = [](const std::vector<Tensor>& inputs, Tensor, Tensor dy) {
    const Tensor dx = unsqueeze(unsqueeze(dy, -1), -1) * transpose(inputs[1], -1, -2);
    return std::vector{dx, full_like(dx, 0)};
  };
  return {prod(sign(steps.pivots), {-1}), with_gradient(logarithm, {x, steps.inverse}, backward)};
}

}  // namespace lockstep::ops
