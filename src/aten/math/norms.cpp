// Norms and distances.

#include <cmath>

#include "aten/math/axes.hpp"
#include "lockstep/core/error.hpp"
#include "lockstep/ops/elementwise.hpp"
#include "lockstep/ops/math/functions.hpp"
#include "lockstep/ops/math/reductions.hpp"
#include "lockstep/ops/shapes.hpp"

namespace lockstep::aten {
namespace {

Results vector_norm_row(Call& c, std::string_view order) {
  const auto [x, dims, keepdim] = Reduction(c);
  return vector_norm(x, c.number(order, 2), dims, keepdim);
}

Results matrix_norm(Call& c) {
  auto [x, dims, keepdim] = Reduction(c);
  if (dims.empty()) dims = {-2, -1};
  const bool is_named = c.overload() == "ord_str" || c.overload() == "str_ord";
  if (is_named && c.text("ord", "fro") == "fro") return vector_norm(x, 2, dims, keepdim);
  const double order = is_named ? 2 : c.number("ord");
  if (std::abs(order) == 2) refuse("needs singular values, which lockstep does not compute");
  const Tensor sums = sum(abs(x), {dims.at(std::isinf(order) ? 1 : 0)}, true);
  return order > 0 ? amax(sums, dims, keepdim) : amin(sums, dims, keepdim);
}

Results linalg_norm(Call& c) {
  const size_t dims = c.has("dim") ? c.dims().size() : c.tensor().dim();
  return c.has("ord") && dims == 2 ? matrix_norm(c) : vector_norm_row(c, "ord");
}

// One for each position along `dim`.
Tensor norms_of_slices(Tensor x, double order, int dim) {
  if (x.dim() == 1) return vector_norm(unsqueeze(x, 1), order, {1});
  std::vector<int> others;
  for (int other = 0; other < x.dim(); ++other) {
    if (x.axis(other) != x.axis(dim)) others.push_back(other);
  }
  return vector_norm(x, order, others, true);
}

// Here a dim of −1 means none.
Tensor norm_except_dim(Call& c) {
  const double order = c.number("pow", 2);
  const int dim = c.dim("dim", 0);
  return dim == -1 ? vector_norm(c.tensor("v"), order) : norms_of_slices(c.tensor("v"), order, dim);
}

Results renorm(Call& c) {
  const double limit = c.number("maxnorm");
  const Tensor norms = norms_of_slices(c.tensor(), c.number("p"), c.dim());
  return c.tensor() * where(norms > limit, limit / (norms + 1e-7), 1);
}

Results cosine_similarity(Call& c) {
  Shape shape = ops::broadcast_shapes(c.tensor("x1").shape(), c.tensor("x2").shape());
  if (shape.empty()) shape = {1};
  const int rank = static_cast<int>(shape.size());
  const int dim = c.dim("dim", 1) >= 0 ? c.dim("dim", 1) - rank : c.dim("dim", 1);
  if (dim < -rank || dim >= 0) refuse("works along a dim that {} lacks", to_string(shape));
  Shape line(-dim, 1);
  line[0] = shape[rank + dim];
  const auto unit_vectors = [&](Tensor x) {
    x = expand(x, ops::broadcast_shapes(x.shape(), line));
    // PyTorch bounds the length out of autograd's sight.
    const Tensor length = vector_norm(x, 2, {dim}, true);
    return x / with_gradient_of(clamp_min(length, c.number("eps", 1e-8)), length);
  };
  return sum(unit_vectors(c.tensor("x1")) * unit_vectors(c.tensor("x2")), {dim});
}

Results pairwise_distance(Call& c) {
  const Tensor difference = c.tensor("x1") - c.tensor("x2") + c.number("eps", 1e-6);
  return vector_norm(difference, c.number("p", 2), {-1}, c.flag("keepdim", false));
}

Results cdist(Call& c) {
  enum ComputeMode { by_size, by_product, by_differences };
  constexpr int64_t most_rows_by_differences = 25;
  const Tensor a = c.tensor("x1");
  const Tensor b = c.tensor("x2");
  const double order = c.number("p", 2);
  const int64_t mode = c.integer("compute_mode", by_size);
  const bool is_small = a.size(-2) <= most_rows_by_differences && b.size(-2) <= most_rows_by_differences;
  if (order != 2 || mode == by_differences || (mode == by_size && is_small)) {
    return vector_norm(unsqueeze(a, -2) - unsqueeze(b, -3), order, {-1});
  }
  const Tensor squares = unsqueeze(sum(a * a, {-1}), -1) + unsqueeze(sum(b * b, {-1}), -2);
  return sqrt_flat_at_zero(clamp_min(squares - (2 * matmul(a, b, {.b = true})), 0));
}

Results pdist(Call& c) {
  const Tensor x = c.tensor();
  std::vector<int32_t> first;
  std::vector<int32_t> second;
  for (int32_t i = 0; i < x.size(0); ++i) {
    for (int32_t j = i + 1; j < x.size(0); ++j) {
      first.push_back(i);
      second.push_back(j);
    }
  }
  const auto rows = [&](const std::vector<int32_t>& which) {
    return index_select(x, 0, ops::constant(c.graph(), {std::ssize(which)}, which));
  };
  return vector_norm(rows(first) - rows(second), c.number("p", 2), {1});
}

}  // namespace

Family distance_rows() {
  return {"Norms and distances",
          {
              {"linalg_vector_norm", [](Call& c) { return vector_norm_row(c, "ord"); }},
              {"norm frobenius_norm", [](Call& c) { return vector_norm_row(c, "p"); }},
              {"linalg_matrix_norm", matrix_norm},
              {"linalg_norm", linalg_norm},
              {"norm_except_dim", norm_except_dim},
              {"_weight_norm", [](Call& c) { return c.tensor("v") * (c.tensor("g") / norm_except_dim(c)); }},
              {"renorm", renorm},
              {"dist", [](Call& c) { return vector_norm(c.tensor() - c.tensor("other"), c.number("p", 2)); }},
              {"pairwise_distance", pairwise_distance},
              {"cosine_similarity", cosine_similarity},
              {"cdist", cdist},
              {"pdist", pdist},
          }};
}

}  // namespace lockstep::aten
