#include "lockstep/ops/math/reductions.hpp"

#include <algorithm>
#include <cmath>

#include "lockstep/ops/math/custom_gradient.hpp"
#include "lockstep/ops/math/functions.hpp"
#include "lockstep/ops/primitives.hpp"

namespace lockstep::ops {
namespace {

// By halves, whose gradient needs no division, and so is right at zeros.
Tensor product_of_rows(Tensor x) {
  if (x.size(1) == 0) return full(x.graph(), {x.size(0)}, 1, x.dtype());
  while (x.size(1) > 1) {
    const int64_t half = x.size(1) / 2;
    x = cat({slice(x, 1, 0, half) * slice(x, 1, half, 2 * half), slice(x, 1, 2 * half, x.size(1))}, 1);
  }
  return x;
}

}  // namespace

Tensor exact_amin(Tensor x, const std::vector<int>& dims, bool keepdim) {
  return order_reversed(exact_amax(order_reversed(as_number(x)), dims, keepdim));
}

Tensor prod(Tensor x, const std::vector<int>& dims, bool keepdim) {
  return reduce_as_rows(as_number(x), dims, keepdim, product_of_rows);
}

Tensor cumsum(Tensor x, int dim, bool reverse) { return call(Cumsum(x.axis(dim), reverse), {as_number(x)}); }

Tensor any(Tensor x, const std::vector<int>& dims, bool keepdim) {
  return sum(cast(x, DType::boolean), dims, keepdim) > 0;
}

Tensor all(Tensor x, const std::vector<int>& dims, bool keepdim) { return sum(logical_not(x), dims, keepdim) == 0; }

Tensor var(Tensor x, const std::vector<int>& dims, bool keepdim, double correction) {
  // The deviations sum to 0, so no gradient comes by way of the mean.
  const Tensor deviation = x - detach(mean(x, dims, true));
  const double degrees_of_freedom = std::max(static_cast<double>(reduced_count(x, dims)) - correction, 0.0);
  return sum(deviation * deviation, dims, keepdim) / degrees_of_freedom;
}

Tensor logsumexp(Tensor x, const std::vector<int>& dims, bool keepdim) {
  if (x.numel() == 0) return log(sum(x, dims, keepdim));
  const Tensor largest = detach(amax(x, dims, true));
  const Tensor shift = where(isinf(largest), 0, largest);
  const Tensor shifted = log(sum(exp(x - shift), dims, keepdim));
  return shifted + reshape(shift, shifted.shape());
}

Tensor vector_norm(Tensor x, double order, const std::vector<int>& dims, bool keepdim) {
  if (order == 0) return sum(x != 0, dims, keepdim);
  if (order == 1 || x.numel() == 0) return sum(abs(x), dims, keepdim);
  if (order == 2) return sqrt_flat_at_zero(sum(x * x, dims, keepdim));
  if (std::isinf(order)) return order > 0 ? amax(abs(x), dims, keepdim) : amin(abs(x), dims, keepdim);
  const Tensor kept = pow(sum(pow(abs(x), order), dims, true), 1 / order);
  const Tensor norm = with_gradient(kept, {x}, [order](const std::vector<Tensor>& inputs, Tensor y, Tensor dy) {
    const Tensor at = inputs[0];
    return std::vector{where(logical_or(at == 0, y == 0), 0, dy * sign(at) * pow(abs(at) / y, order - 1))};
  });
  // The axes have one element each by now, so this only drops them.
  return sum(norm, dims, keepdim);
}

// Hillis and Steele's: after each pass, an element stands for twice as many.
Tensor scan(Tensor x, int dim, const std::function<Tensor(Tensor, Tensor)>& combine) {
  const int64_t size = x.size(dim);
  for (int64_t reach = 1; reach < size; reach *= 2) {
    const Tensor earlier = slice(x, dim, 0, size - reach);
    const Tensor joined = combine(earlier, slice(x, dim, reach, size));
    x = cat({slice(x, dim, 0, reach), joined}, dim);
  }
  return x;
}

}  // namespace lockstep::ops
