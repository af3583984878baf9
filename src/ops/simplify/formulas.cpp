// The rules that find a fused op in a formula.

#include <algorithm>
#include <array>
#include <cmath>
#include <numbers>

#include "lockstep/ops/embedding.hpp"
#include "lockstep/ops/pointwise.hpp"
#include "lockstep/ops/pool2d.hpp"
#include "lockstep/ops/primitives.hpp"
#include "ops/simplify/rules.hpp"

namespace lockstep::ops::rules {
namespace {

/// The coefficients of 1, x, x² and x³.
using Cubic = std::array<double, 4>;

std::optional<Cubic> as_cubic(const Operand& y, Tensor x, int depth = 0) {
  if (!y.tensor) return Cubic{y.number};
  if (y.tensor->id() == x.id()) return Cubic{0, 1};
  if (depth == deepest_formula) return std::nullopt;
  for (const ScalarOp op : {ScalarOp::add, ScalarOp::mul, ScalarOp::div}) {
    std::vector<Operand> operands = operands_of(y, op);
    if (operands.empty() || (op == ScalarOp::div && operands[1].tensor)) continue;
    if (op == ScalarOp::div) operands[1].number = 1 / operands[1].number;
    const std::optional<Cubic> a = as_cubic(operands[0], x, depth + 1);
    const std::optional<Cubic> b = a ? as_cubic(operands[1], x, depth + 1) : std::nullopt;
    if (!a || !b) return std::nullopt;
    std::array<double, 7> result{};
    for (size_t i = 0; i < a->size(); ++i) {
      if (op == ScalarOp::add) {
        result.at(i) = a->at(i) + b->at(i);
      } else {
        for (size_t j = 0; j < b->size(); ++j) result.at(i + j) += a->at(i) * b->at(j);
      }
    }
    if (std::count(result.begin() + 4, result.end(), 0) < 3) return std::nullopt;
    return Cubic{result[0], result[1], result[2], result[3]};
  }
  return std::nullopt;
}

// To the rounding of a few floats.
bool is_close(double a, double b) { return std::abs(a - b) <= 3e-7 * std::abs(b); }

// Which GELU it is, if `gate` is twice the normal distribution at `x`.
std::optional<PointwiseFunction> gelu_with_gate(Tensor x, Tensor gate) {
  std::vector<Operand> terms = operands_of(gate, ScalarOp::add);
  if (terms.empty()) return std::nullopt;
  if (terms[1].tensor) std::swap(terms[0], terms[1]);
  if (terms[1].tensor || terms[1].number != 1) return std::nullopt;
  const auto is = [&](ScalarOp function, const Cubic& wanted) {
    const std::vector<Operand> argument = operands_of(terms[0], function);
    const std::optional<Cubic> found = argument.empty() ? std::nullopt : as_cubic(argument[0], x);
    return found && std::ranges::equal(*found, wanted, is_close);
  };
  constexpr double slope = std::numbers::sqrt2 * std::numbers::inv_sqrtpi;
  if (is(ScalarOp::tanh, {0, slope, 0, slope * 0.044715})) return PointwiseFunction::gelu_tanh;
  if (is(ScalarOp::erf, {0, 1 / std::numbers::sqrt2})) return PointwiseFunction::gelu;
  return std::nullopt;
}

bool counts_from_zero(Tensor ids, ConstantFolder& constants) {
  const FoldedTensor* known = constants.fold(ids);
  float next = 0;
  return known != nullptr && std::ssize(known->values) == ids.numel() &&
         std::ranges::all_of(known->values, [&](float id) { return id == next++; });
}

std::optional<Tensor> table_that_starts_with(Tensor rows, ConstantFolder& constants) {
  if (const auto lookup = produced_by<Embedding>(rows)) {
    return counts_from_zero(lookup->inputs[0], constants) ? std::optional(lookup->inputs[1]) : std::nullopt;
  }
  if (const auto part = produced_by<Slice>(rows)) {
    const bool is_start = part->op.axis == 0 && part->op.begin == 0 && part->op.step == 1;
    return is_start ? std::optional(part->inputs[0]) : std::nullopt;
  }
  return rows.graph().producer(rows.id()) == nullptr ? std::optional(rows) : std::nullopt;
}

}  // namespace

Rewritten fuse_gelu(Tensor y, Knowledge& /*known*/) {
  const Product product(y);
  if (product.factors.size() != 2 || !is_close(product.coefficient, 0.5)) return std::nullopt;
  for (const size_t i : {0, 1}) {
    const Tensor x = product.factors[i];
    if (const auto function = gelu_with_gate(x, product.factors[1 - i])) return call(Pointwise(*function), {x});
  }
  return std::nullopt;
}

Rewritten fuse_position_embedding(Tensor y, Knowledge& known) {
  const std::vector<Operand> terms = operands_of(y, ScalarOp::add);
  if (terms.empty() || y.dim() != 3) return std::nullopt;
  const Shape one_sample{1, y.size(1), y.size(2)};
  for (const size_t i : {0, 1}) {
    const std::optional<Tensor> x = terms[i].tensor;
    const std::optional<Tensor> rows = terms[1 - i].tensor;
    if (!x || !rows || x->shape() != y.shape()) continue;
    if (rows->shape() != one_sample && batched(1, rows->shape()) != one_sample) continue;
    const Tensor source = behind_reshape(*rows);
    const std::optional<Tensor> table = table_that_starts_with(source, known.constants);
    if (!table || table->dim() != 2 || table->size(1) != y.size(2) || table->size(0) < y.size(1)) continue;
    if (const auto lookup = produced_by<Embedding>(source)) y.graph().set_origin(lookup->origin);
    return call(PositionEmbedding(), {*x, *table});
  }
  return std::nullopt;
}

Rewritten fuse_global_average(Tensor y, Knowledge& /*known*/) {
  const std::vector<Operand> quotient = operands_of(y, ScalarOp::div);
  const std::optional<Tensor> dividend = quotient.empty() || quotient[1].tensor ? std::nullopt : quotient[0].tensor;
  const auto total = dividend ? produced_by<Reduce>(behind_reshape(*dividend)) : std::nullopt;
  if (!total || total->op.op != ReduceOp::sum || total->op.axis != 2 || total->op.count != 2) return std::nullopt;
  const Tensor image = total->inputs[0];
  if (image.dim() != 4 || image.size(1) == 1) return std::nullopt;
  const Extent pixels{image.size(2), image.size(3)};
  if (quotient[1].number != static_cast<double>(pixels[0] * pixels[1])) return std::nullopt;
  return reshape(call(AvgPool2d({.window = {.size = pixels, .stride = pixels}}), {image}), y.shape());
}

}  // namespace lockstep::ops::rules
