#pragma once

// PyTorch takes a tensor of no axes to have a dim 0 or −1 of size 1.

#include <functional>
#include <vector>

#include "aten/table.hpp"

namespace lockstep::aten {

/// `self`, `dim` and `keepdim`. No dims means all.
struct Reduction {
  explicit Reduction(Call& c) : x(c.tensor()), dims(c.dims()), keepdim(c.flag("keepdim", false)) {
    if (x.dim() == 0) dims.clear();
  }

  Tensor x;
  std::vector<int> dims;
  bool keepdim;
};

/// `function(self, dim)`.
inline Results along(Call& c, int dim, const std::function<Results(Tensor, int)>& function) {
  const Tensor x = c.tensor();
  if (x.dim() > 0) return function(x, dim);
  Results results = function(unsqueeze(x, 0), dim);
  for (Tensor& result : results.tensors) result = reshape(result, {});
  return results;
}

/// The values and the indices of the one element along `dim` that `pick` gives the index of.
inline Results selected(Call& c, const std::function<Tensor(Tensor, int)>& pick) {
  return along(c, c.dim("dim", -1), [&](Tensor x, int dim) -> Results {
    const Tensor index = pick(x, dim);
    const Tensor value = gather(x, dim, index);
    if (c.flag("keepdim", false)) return {value, index};
    return {squeeze(value, dim), squeeze(index, dim)};
  });
}

/// `self` in the dtype of the result, which is how a `dtype` argument works.
inline Tensor as_result(Call& c, Tensor x) { return cast(x, c.result_dtype()); }

}  // namespace lockstep::aten
