#include "lockstep/ops/math/sorting.hpp"

#include <bit>

#include "lockstep/ops/math/functions.hpp"
#include "lockstep/ops/primitives.hpp"

namespace lockstep::ops {

Tensor argsort(Tensor x, int dim, bool descending, std::optional<int64_t> count) {
  return call(Argsort(x.axis(dim), count.value_or(x.size(dim)), descending), {as_number(x)});
}

// A binary search, which settles one bit of each count at a time.
Tensor searchsorted(Tensor sorted, Tensor values, bool right) {
  const int64_t size = sorted.size(-1);
  Tensor count = full(values.graph(), values.shape(), 0, DType::i32);
  for (auto step = static_cast<int64_t>(std::bit_floor(static_cast<uint64_t>(size))); step > 0; step /= 2) {
    const Tensor more = minimum(count + step, size);
    const Tensor last = sorted.dim() == 1 ? index_select(sorted, 0, more - 1) : gather(sorted, -1, more - 1);
    count = where(right ? last > values : last >= values, count, more);
  }
  return count;
}

}  // namespace lockstep::ops
