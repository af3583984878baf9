#include "lockstep/ops/math/sorting.hpp"

#include <limits>
#include <string>

#include "aten/math/axes.hpp"
#include "lockstep/core/error.hpp"
#include "lockstep/ops/math/custom_gradient.hpp"
#include "lockstep/ops/math/functions.hpp"
#include "lockstep/ops/math/reductions.hpp"
#include "lockstep/ops/shapes.hpp"

namespace lockstep::aten {
namespace {

Tensor flattened(Tensor x) { return reshape(x, {x.numel()}); }
Tensor sorted_values(Tensor x, int dim) { return gather(x, dim, argsort(x, dim)); }

// The values and the indices. Ties keep their order, which PyTorch promises only with `stable`.
Results in_order(Call& c, int dim, bool descending, std::optional<int64_t> count = std::nullopt) {
  c.ignore("stable");
  c.ignore("sorted");
  return along(c, dim, [&](Tensor x, int axis) -> Results {
    const Tensor index = argsort(x, axis, descending, count);
    return {gather(x, axis, index), index};
  });
}

Results sort_row(Call& c) { return in_order(c, c.dim("dim", -1), c.flag("descending", false)); }
Results topk(Call& c) { return in_order(c, c.dim("dim", -1), c.flag("largest", true), c.integer("k")); }

Tensor kth_smallest(Tensor x, int dim, int64_t k) { return slice(argsort(x, dim, false, k), dim, k - 1, k); }

// The lower of two middle ones, or the first NaN.
Tensor middle(Tensor x, int dim) {
  const Tensor is_nan = isnan(x);
  return where(any(is_nan, {dim}, true), argmax(is_nan, dim, true), kth_smallest(x, dim, (x.size(dim) + 1) / 2));
}

Tensor middle_of_numbers(Tensor x, int dim) {
  const Tensor count = exact_sum(logical_not(isnan(x)), {dim}, true);
  return gather(argsort(x, dim), dim, floor_divide(maximum(count - 1, 0), 2));
}

// Over the whole tensor, the elements that equal it share the gradient.
Results median(Call& c, Tensor (*pick)(Tensor, int)) {
  if (c.has("dim")) return selected(c, pick);
  const Tensor x = flattened(c.tensor());
  const Tensor value = reshape(gather(x, 0, pick(x, 0)), {});
  return with_gradient(value, {x}, [](const std::vector<Tensor>& inputs, Tensor y, Tensor dy) {
    const Tensor is_median = where(isnan(y), isnan(inputs[0]), inputs[0] == y);
    return std::vector{where(is_median, dy / sum(is_median), 0)};
  });
}

Results quantile(Call& c) {
  // The reduced dim goes in front, where the quantiles take its place.
  const Tensor self = c.tensor();
  const int dim = c.dim("dim", 0);
  const Tensor x = c.has("dim") && self.dim() > 0 ? movedim(self, {dim}, {0}) : flattened(self);
  c.ignore("keepdim");
  const Tensor rank = flattened(c.tensor("q")) * static_cast<double>(x.size(0) - 1);
  const Tensor sorted = sorted_values(x, 0);
  const auto at = [&](Tensor whole) { return index_select(sorted, 0, cast(whole, DType::i32)); };
  const auto interpolated = [&](const std::string& how) {
    if (how == "lower") return at(floor(rank));
    if (how == "higher") return at(ceil(rank));
    if (how == "nearest") return at(round(rank));
    if (how != "linear" && how != "midpoint") refuse("has no interpolation \"{}\"", how);
    Shape column(x.dim(), 1);
    column[0] = rank.numel();
    const Tensor weight = how == "linear" ? rank - floor(rank) : full_like(rank, 0.5);
    return lerp(at(floor(rank)), at(ceil(rank)), reshape(weight, column));
  };
  const Tensor y = interpolated(c.text("interpolation", "linear"));
  return reshape(where(any(isnan(x), {0}, true), std::numeric_limits<double>::quiet_NaN(), y), c.result_shape());
}

Results search(Call& c, std::string_view sequence) {
  c.ignore("out_int32");
  Tensor sorted = c.tensor(sequence);
  if (c.has("sorter")) sorted = gather(sorted, -1, c.tensor("sorter"));
  const bool on_the_right = c.text("side", "left") == "right";
  return searchsorted(sorted, c.tensor(), c.flag("right", false) || on_the_right);
}

Results isin(Call& c) {
  c.ignore("assume_unique");
  const Tensor x = c.tensor(c.has("element") ? "element" : "elements");
  const Tensor tests = flattened(c.tensor(c.has("test_element") ? "test_element" : "test_elements"));
  const bool invert = c.flag("invert", false);
  if (tests.numel() == 0) return ops::full(c.graph(), x.shape(), invert ? 1 : 0, DType::boolean);
  // A NaN equals nothing, and would mislead the search.
  const Tensor known = sorted_values(tests, 0);
  const Tensor ordered =
      known.dtype() == DType::f32 ? where(isnan(known), std::numeric_limits<double>::infinity(), known) : known;
  const Tensor nearest = index_select(known, 0, minimum(searchsorted(ordered, x), tests.numel() - 1));
  return invert ? nearest != x : nearest == x;
}

Results histc(Call& c) {
  const Tensor x = cast(flattened(c.tensor()), DType::f32);
  const int64_t bins = c.integer("bins", 100);
  const double min = c.number("min", 0);
  const double max = c.number("max", 0);
  if (min >= max) refuse("needs a min below its max");
  const Tensor bin = minimum(cast((x - min) * bins / (max - min), DType::i32), bins - 1);
  return scatter_add(ops::full(c.graph(), {bins}, 0), 0, where(logical_and(x >= min, x <= max), bin, -1),
                     full_like(x, 1));
}

}  // namespace

Family sorting_rows() {
  return {"Sorting and searching",
          {
              {"sort", sort_row},
              {"argsort", [](Call& c) { return sort_row(c).tensors.back(); }},
              {"msort", [](Call& c) { return in_order(c, 0, false).tensors.front(); }},
              {"topk", topk},
              {"kthvalue",
               [](Call& c) {
                 return selected(c, [&](Tensor x, int dim) { return kth_smallest(x, dim, c.integer("k")); });
               }},
              {"median", [](Call& c) { return median(c, middle); }},
              {"nanmedian", [](Call& c) { return median(c, middle_of_numbers); }},
              {"quantile", quantile},
              {"searchsorted", [](Call& c) { return search(c, "sorted_sequence"); }},
              {"bucketize", [](Call& c) { return search(c, "boundaries"); }},
              {"isin", isin},
              {"histc", histc},
          }};
}

}  // namespace lockstep::aten
