#include "lockstep/ops/math/reductions.hpp"

#include "aten/math/axes.hpp"
#include "lockstep/ops/math/functions.hpp"
#include "lockstep/ops/shapes.hpp"

namespace lockstep::aten {
namespace {

using Reducer = Tensor (*)(Tensor, const std::vector<int>&, bool);

std::function<Results(Call&)> reducing(Reducer reduce) {
  return [=](Call& c) {
    const auto [x, dims, keepdim] = Reduction(c);
    return reduce(x, dims, keepdim);
  };
}

std::function<Results(Call&)> accumulating(Reducer reduce) {
  return [=](Call& c) {
    const auto [x, dims, keepdim] = Reduction(c);
    return reduce(as_result(c, x), dims, keepdim);
  };
}

// Unlike the others, `any` and `all` take an empty list to mean no dims.
std::function<Results(Call&)> testing(Reducer reduce) {
  return [=](Call& c) {
    const auto [x, dims, keepdim] = Reduction(c);
    return c.has("dim") && dims.empty() ? cast(x, DType::boolean) : reduce(x, dims, keepdim);
  };
}

Tensor nansum(Tensor x, const std::vector<int>& dims, bool keepdim) {
  return exact_sum(where(isnan(x), 0, x), dims, keepdim);
}

Tensor nanmean(Tensor x, const std::vector<int>& dims, bool keepdim) {
  return nansum(x, dims, keepdim) / sum(logical_not(isnan(x)), dims, keepdim);
}

Tensor count_nonzero(Tensor x, const std::vector<int>& dims, bool keepdim) { return exact_sum(x != 0, dims, keepdim); }

Tensor variance(Call& c) {
  const auto [x, dims, keepdim] = Reduction(c);
  return var(x, dims, keepdim, c.number("correction", c.flag("unbiased", true) ? 1 : 0));
}

Results with_mean(Call& c, Tensor spread) { return {spread, reducing(ops::mean)(c).tensors.front()}; }

Tensor first_largest(Tensor x, int dim) { return argmax(x, dim, true); }
Tensor first_smallest(Tensor x, int dim) { return argmax(order_reversed(x), dim, true); }

Results position_of(Call& c, Tensor (*pick)(Tensor, int)) {
  if (c.has("dim")) return selected(c, pick).tensors.back();
  const Tensor x = c.tensor();
  return reshape(pick(reshape(x, {x.numel()}), 0), Shape(c.flag("keepdim", false) ? x.dim() : 0, 1));
}

// Along a dim the first of a tie takes the gradient. Over the whole tensor, they share it.
Results max_row(Call& c) {
  if (c.has("other")) return maximum(c.tensor(), c.tensor("other"));
  return c.has("dim") ? selected(c, first_largest) : exact_amax(c.tensor());
}

Results min_row(Call& c) {
  if (c.has("other")) return minimum(c.tensor(), c.tensor("other"));
  return c.has("dim") ? selected(c, first_smallest) : exact_amin(c.tensor());
}

Results aminmax(Call& c) {
  const auto [x, dims, keepdim] = Reduction(c);
  return {exact_amin(x, dims, keepdim), exact_amax(x, dims, keepdim)};
}

Results cumsum_row(Call& c) {
  return along(c, c.dim(), [&](Tensor x, int dim) { return cumsum(as_result(c, x), dim); });
}

Results scanned(Call& c, Tensor (*combine)(Tensor, Tensor)) {
  return along(c, c.dim(), [&](Tensor x, int dim) { return scan(as_number(as_result(c, x)), dim, combine); });
}

// The last of a tie is picked.
Results running_extreme(Call& c, bool largest) {
  return along(c, c.dim(), [&](Tensor x, int dim) -> Results {
    const auto larger = [](Tensor a, Tensor b) { return maximum(a, b); };
    const Tensor keys = largest ? x : order_reversed(x);
    const Tensor is_record = logical_or(keys == scan(keys, dim, larger), isnan(x));
    const Tensor index = scan(where(is_record, positions_along(x, dim), 0), dim, larger);
    return {gather(x, dim, index), index};
  });
}

Results diff(Call& c) {
  const int dim = c.dim("dim", -1);
  const int64_t order = c.integer("n", 1);
  std::vector<Tensor> parts;
  for (const std::string_view name : {"prepend", "self", "append"}) {
    if (c.has(name)) parts.push_back(as_result(c, c.tensor(name)));
  }
  if (order == 0) return c.tensor();
  Tensor x = cat(parts, dim);
  for (int64_t pass = 0; pass < order && x.size(dim) > 0; ++pass) {
    const Tensor later = slice(x, dim, 1, x.size(dim));
    const Tensor earlier = slice(x, dim, 0, -1);
    x = x.dtype() == DType::boolean ? later != earlier : later - earlier;
  }
  return x;
}

}  // namespace

Family reduction_rows() {
  return {"Reductions and scans",
          {
              {"sum", accumulating(ops::exact_sum)},
              {"nansum", accumulating(nansum)},
              {"prod", accumulating(ops::prod)},
              {"mean", reducing(ops::mean)},
              {"nanmean", reducing(nanmean)},
              {"var", variance},
              {"std", [](Call& c) { return sqrt_flat_at_zero(variance(c)); }},
              {"var_mean", [](Call& c) { return with_mean(c, variance(c)); }},
              {"std_mean", [](Call& c) { return with_mean(c, sqrt_flat_at_zero(variance(c))); }},
              {"logsumexp special_logsumexp", reducing(ops::logsumexp)},
              {"max", max_row},
              {"min", min_row},
              {"amax", reducing(ops::exact_amax)},
              {"amin", reducing(ops::exact_amin)},
              {"aminmax", aminmax},
              {"argmax", [](Call& c) { return position_of(c, first_largest); }},
              {"argmin", [](Call& c) { return position_of(c, first_smallest); }},
              {"any", testing(ops::any)},
              {"all", testing(ops::all)},
              {"count_nonzero", reducing(count_nonzero)},
              {"cumsum", cumsum_row},
              {"cumprod", [](Call& c) { return scanned(c, [](Tensor a, Tensor b) { return a * b; }); }},
              {"logcumsumexp", [](Call& c) { return scanned(c, ops::logaddexp); }},
              {"cummax", [](Call& c) { return running_extreme(c, true); }},
              {"cummin", [](Call& c) { return running_extreme(c, false); }},
              {"diff", diff},
          }};
}

}  // namespace lockstep::aten
