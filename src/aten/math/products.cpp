#include <algorithm>
#include <numeric>

#include "aten/table.hpp"
#include "lockstep/core/error.hpp"
#include "lockstep/ops/math/einsum.hpp"
#include "lockstep/ops/math/linalg.hpp"
#include "lockstep/ops/math/reductions.hpp"
#include "lockstep/ops/shapes.hpp"

namespace lockstep::aten {
namespace {

Tensor matrix_product(Tensor a, Tensor b) {
  // An outer product stays exact in a bf16 run. Rotary embeddings compute their angles so.
  if (a.dtype() == DType::f32 && a.size(-1) != 1) return matmul(a, b);
  if (b.dim() == 1) return ops::einsum("...k,k->...", {a, b});
  return ops::einsum(a.dim() == 1 ? "k,...kn->...n" : "...mk,...kn->...mn", {a, b});
}

std::function<Results(Call&)> multiplying_by(std::string_view other) {
  return [=](Call& c) { return matrix_product(c.tensor(), c.tensor(other)); };
}

// beta · self + alpha · product. With a beta of 0, not even a NaN in `self` counts.
Tensor added_to_self(Call& c, Tensor product) {
  const Tensor self = c.tensor();
  const auto scaled = [&](Tensor x, std::string_view name) {
    const double factor = c.number(name, 1);
    if (factor == 1) return x;
    return c.result_dtype() == DType::f32 ? x * factor : x * cast(c.tensor(name), c.result_dtype());
  };
  return c.number("beta", 1) == 0 ? scaled(product, "alpha") : scaled(self, "beta") + scaled(product, "alpha");
}

Tensor outer(Tensor a, Tensor b) { return unsqueeze(a, 1) * b; }

std::vector<int> labels_from(int first, int count) {
  std::vector<int> labels(count);
  std::iota(labels.begin(), labels.end(), first);
  return labels;
}

Tensor tensordot(Tensor a, Tensor b, const std::vector<int>& a_dims, const std::vector<int>& b_dims) {
  if (a_dims.size() != b_dims.size()) refuse("needs as many dims of one tensor as of the other");
  std::vector<int> result = labels_from(0, a.dim() + b.dim());
  std::vector<int> b_labels = labels_from(a.dim(), b.dim());
  for (size_t i = 0; i < a_dims.size(); ++i) {
    int& label = b_labels[b.axis(b_dims[i])];
    std::erase(result, label);
    label = static_cast<int>(a.axis(a_dims[i]));
    std::erase(result, label);
  }
  return ops::einsum({{a, labels_from(0, a.dim())}, {b, b_labels}}, result);
}

Results inner(Call& c) {
  const Tensor a = c.tensor();
  const Tensor b = c.tensor("other");
  return a.dim() == 0 || b.dim() == 0 ? a * b : tensordot(a, b, {-1}, {-1});
}

Results einsum_row(Call& c) {
  c.ignore("path");
  return ops::einsum(c.text("equation"), c.tensors("tensors"));
}

Results bilinear(Call& c) {
  const Tensor halfway = ops::einsum("...i,oij->...oj", {c.tensor("input1"), c.tensor("weight")});
  const Tensor y = sum(halfway * unsqueeze(c.tensor("input2"), -2), {-1});
  return c.has("bias") ? y + c.tensor("bias") : y;
}

// Each axis of `a` gets one of `b` behind it.
Results kron(Call& c) {
  const Tensor a = c.tensor();
  const Tensor b = c.tensor("other");
  Shape a_shape;
  Shape b_shape;
  Shape shape;
  for (int dim = -std::max(a.dim(), b.dim()); dim < 0; ++dim) {
    const int64_t blocks = dim < -a.dim() ? 1 : a.size(dim);
    const int64_t within = dim < -b.dim() ? 1 : b.size(dim);
    a_shape.insert(a_shape.end(), {blocks, 1});
    b_shape.insert(b_shape.end(), {1, within});
    shape.push_back(blocks * within);
  }
  return reshape(reshape(a, a_shape) * reshape(b, b_shape), shape);
}

Tensor cross_product(Call& c, int dim) {
  const Tensor a = c.tensor();
  const Tensor b = c.tensor("other");
  return roll((a * roll(b, -1, dim)) - (roll(a, -1, dim) * b), -1, dim);
}

// Without a dim, it takes the first of size 3.
Results cross(Call& c) {
  const Shape shape = c.tensor().shape();
  return cross_product(c, c.dim("dim", static_cast<int>(std::ranges::find(shape, 3) - shape.begin())));
}

Results vecdot(Call& c) {
  const Tensor product = c.tensor("x") * c.tensor("y");
  const int dim = c.dim("dim", -1);
  return product.dim() == 0 ? product : exact_sum(product, {dim});
}

Results multi_dot(Call& c) {
  const std::vector<Tensor> factors = c.tensors("tensors");
  if (factors.empty()) refuse("has no tensors");
  return std::accumulate(factors.begin() + 1, factors.end(), factors.front(), matrix_product);
}

Results matrix_power(Call& c) {
  Tensor square = c.tensor();
  int64_t exponent = c.integer("n");
  if (exponent < 0) square = inverse(square);
  std::optional<Tensor> power;
  for (; exponent != 0; exponent /= 2) {
    if (exponent % 2 != 0) power = power ? matrix_product(*power, square) : square;
    if (exponent / 2 != 0) square = matrix_product(square, square);
  }
  return power ? *power : expand(positions_along(square, -1) == positions_along(square, -2), square.shape());
}

// `torch.linalg` calls it A, and the older functions self.
Tensor matrix_of(Call& c) { return c.tensor(c.has("A") ? "A" : "self"); }

Results solve(Call& c) {
  const Tensor a = inverse(c.tensor("A"));
  const Tensor b = c.tensor("B");
  if (!c.flag("left", true)) return matrix_product(b, a);
  const bool are_vectors = b.dim() == 1 || b.shape() == select(a, -1, 0).shape();
  return are_vectors ? squeeze(matrix_product(a, unsqueeze(b, -1)), -1) : matrix_product(a, b);
}

Results solve_triangular(Call& c) {
  const Tensor given = c.tensor();
  const int64_t skipped = c.flag("unitriangular", false) ? 1 : 0;
  Tensor a = c.flag("upper") ? triu(given, skipped) : tril(given, -skipped);
  if (skipped > 0) a = a + (positions_along(a, -1) == positions_along(a, -2));
  return c.flag("left", true) ? matrix_product(inverse(a), c.tensor("B")) : matrix_product(c.tensor("B"), inverse(a));
}

Results slogdet_row(Call& c) {
  const auto [sign, logarithm] = slogdet(matrix_of(c));
  return {sign, logarithm};
}

Results determinant(Call& c) {
  const auto [sign, logarithm] = slogdet(matrix_of(c));
  return sign * exp(logarithm);
}

Results logdet(Call& c) {
  const auto [sign, logarithm] = slogdet(matrix_of(c));
  return log(sign) + logarithm;
}

}  // namespace

Family product_rows() {
  return {
      "Products and linear algebra",
      {
          {"matmul linalg_matmul vdot", multiplying_by("other")},
          {"mm bmm", multiplying_by("mat2")},
          {"mv", multiplying_by("vec")},
          {"dot", multiplying_by("tensor")},
          {"addmv", [](Call& c) { return added_to_self(c, matrix_product(c.tensor("mat"), c.tensor("vec"))); }},
          {"addr", [](Call& c) { return added_to_self(c, outer(c.tensor("vec1"), c.tensor("vec2"))); }},
          {"baddbmm", [](Call& c) { return added_to_self(c, matrix_product(c.tensor("batch1"), c.tensor("batch2"))); }},
          {"addbmm",
           [](Call& c) {
             return added_to_self(c, ops::einsum("bmk,bkn->mn", {c.tensor("batch1"), c.tensor("batch2")}));
           }},
          {"outer ger", [](Call& c) { return outer(c.tensor(), c.tensor("vec2")); }},
          {"inner", inner},
          {"linalg_vecdot", vecdot},
          {"tensordot",
           [](Call& c) { return tensordot(c.tensor(), c.tensor("other"), c.dims("dims_self"), c.dims("dims_other")); }},
          {"einsum", einsum_row, Aliasing::view_if_only_moved},
          {"bilinear", bilinear},
          {"kron", kron},
          {"cross", cross},
          {"linalg_cross", [](Call& c) { return cross_product(c, c.dim("dim", -1)); }},
          {"trace", [](Call& c) { return exact_sum(diagonal(c.tensor(), 0, 0, 1)); }},
          {"linalg_multi_dot", multi_dot},
          {"matrix_power linalg_matrix_power", matrix_power},
          {"linalg_inv inverse", [](Call& c) { return inverse(matrix_of(c)); }},
          {"linalg_solve", solve},
          {"linalg_solve_triangular", solve_triangular},
          {"linalg_det det", determinant},
          {"linalg_slogdet slogdet", slogdet_row},
          {"logdet", logdet},
      }};
}

}  // namespace lockstep::aten
