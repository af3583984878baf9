#include "objective/batch/terms.hpp"

#include <algorithm>
#include <vector>

#include "lockstep/ops/concat.hpp"
#include "lockstep/ops/elementwise.hpp"
#include "lockstep/ops/pointwise.hpp"
#include "lockstep/ops/primitives.hpp"
#include "lockstep/ops/split.hpp"

namespace lockstep::batch {
namespace {

Terms none_of_the_terms(std::span<const Terms> inputs) {
  return {.all = {},
          .divides_by_count = std::ranges::any_of(inputs, &Terms::divides_by_count),
          .bent = std::ranges::any_of(inputs, &Terms::bent)};
}

Terms added(std::span<const Terms> inputs) {
  Terms result = none_of_the_terms(inputs);
  for (const Terms& input : inputs) result.all.insert(input.all.begin(), input.all.end());
  return result;
}

std::optional<Terms> of_any_function(std::span<const Terms> inputs) {
  if (std::ranges::any_of(inputs, &Terms::has_sum)) return std::nullopt;
  Terms result = added(inputs);
  result.bent = result.bent || std::ranges::any_of(result.all, [](const Term& term) { return term != Term{}; });
  result.all = {Term{}};
  return result;
}

std::optional<Terms> multiplied(const Terms& a, const Terms& b) {
  if (a.has_sum() && b.has_sum()) return std::nullopt;
  Terms result = none_of_the_terms(std::vector{a, b});
  for (const Term& x : a.all) {
    for (const Term& y : b.all) result.all.insert({x.sum + y.sum, x.count + y.count, x.samples + y.samples});
  }
  return result;
}

std::optional<Terms> divided(const Terms& a, const Terms& b) {
  std::optional<Terms> reciprocal = of_any_function(std::span(&b, 1));
  if (!reciprocal) return std::nullopt;
  if (const Term& lone = *b.all.begin(); b.all.size() == 1) {
    reciprocal = {.all = {{.count = -lone.count, .samples = -lone.samples}},
                  .divides_by_count = b.divides_by_count || lone.count != 0,
                  .bent = b.bent};
  }
  return multiplied(a, *reciprocal);
}

/// Some of the elements of `chosen`, as `choice` says.
std::optional<Terms> chosen_by(const Terms& choice, const Terms& chosen) {
  const std::optional<Terms> factor = of_any_function(std::span(&choice, 1));
  return factor ? multiplied(*factor, chosen) : std::nullopt;
}

std::optional<Terms> of_function(const ops::ScalarProgram& function, std::span<const Terms> inputs) {
  using ops::ScalarOp;
  const ops::Instruction& last = function.instructions.back();
  if (last.op == ScalarOp::input) return inputs.front();
  std::vector<Terms> x;
  for (size_t index = 0; index < arity(last.op); ++index) {
    const ops::Instruction& leaf = function.instructions[last.operands.at(index)];
    x.push_back(leaf.op == ScalarOp::input ? inputs[leaf.operands[0]] : Terms{});
  }
  const bool of_floats = last.dtype == DType::f32;
  switch (last.op) {
    case ScalarOp::cast: return of_floats ? x[0] : of_any_function(x);
    case ScalarOp::neg:
    case ScalarOp::round_to_bf16:
    case ScalarOp::add:
    case ScalarOp::sub: return added(x);
    case ScalarOp::mul: return multiplied(x[0], x[1]);
    case ScalarOp::div: return of_floats ? divided(x[0], x[1]) : of_any_function(x);
    case ScalarOp::where: return chosen_by(x[0], added(std::span(x).subspan(1)));
    default: return of_any_function(x);
  }
}

}  // namespace

bool only_adds_and_moves(const Op& op) {
  if (const auto* reduce = op.as<ops::Reduce>()) return reduce->op == ops::ReduceOp::sum;
  if (const auto* pointwise = op.as<ops::Pointwise>()) {
    return pointwise->chain == std::vector{ops::PointwiseFunction::add};
  }
  const std::set moves{ops::Permute::name, ops::Slice::name, ops::Pad::name, ops::Concat::name, ops::Split::name};
  return op.is_view() || op.stops_gradient() || moves.contains(op.kind());
}

bool Terms::has_sum() const { return std::ranges::any_of(all, &Term::sum); }

std::optional<Terms> terms_after(const Node& node, std::span<const Terms> inputs) {
  if (const auto* function = node.op->as<ops::Elementwise>()) {
    return of_function(function->program, inputs);
  }
  if (node.op->kind() == ops::Matmul::name) return multiplied(inputs[0], inputs[1]);
  if (node.op->kind() == ops::Gather::name) return chosen_by(inputs[1], inputs[0]);
  return only_adds_and_moves(*node.op) ? added(inputs) : of_any_function(inputs);
}

}  // namespace lockstep::batch
