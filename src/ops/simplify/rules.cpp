#include "ops/simplify/rules.hpp"

#include <span>

#include "lockstep/ops/pointwise.hpp"
#include "lockstep/ops/reshape.hpp"

namespace lockstep::ops::rules {

Tensor behind_reshape(Tensor x) {
  const auto reshaped = produced_by<Reshape>(x);
  return reshaped ? reshaped->inputs[0] : x;
}

std::vector<Operand> operands_of(const Operand& x, ScalarOp op) {
  if (!x.tensor || x.dtype != DType::f32) return {};
  if (const auto tuned = produced_by<Pointwise>(*x.tensor)) {
    const auto is = [&](PointwiseFunction function) { return tuned->op.chain == std::vector{function}; };
    const bool matches =
        (op == ScalarOp::add && is(PointwiseFunction::add)) || (op == ScalarOp::tanh && is(PointwiseFunction::tanh));
    return matches ? std::vector<Operand>(tuned->inputs.begin(), tuned->inputs.end()) : std::vector<Operand>();
  }
  const auto function = produced_by<Elementwise>(*x.tensor);
  if (!function) return {};
  const std::vector<Instruction>& instructions = function->op.program.instructions;
  if (instructions.size() != arity(op) + 1 || instructions.back().op != op) return {};
  std::vector<Operand> operands;
  for (const uint8_t index : std::span(instructions.back().operands).first(arity(op))) {
    const Instruction& leaf = instructions[index];
    operands.push_back(leaf.op == ScalarOp::input ? Operand(function->inputs[leaf.operands[0]]) : leaf.immediate);
  }
  return operands;
}

void Product::multiply_by(const Operand& x, int depth) {
  const std::vector<Operand> terms = depth < deepest_formula ? operands_of(x, ScalarOp::mul) : std::vector<Operand>();
  const std::vector<Operand> quotient = operands_of(x, ScalarOp::div);
  if (!x.tensor) {
    coefficient *= x.number;
  } else if (depth < deepest_formula && !quotient.empty() && !quotient[1].tensor) {
    coefficient /= quotient[1].number;
    multiply_by(quotient[0], depth + 1);
  } else if (terms.empty()) {
    factors.push_back(*x.tensor);
  }
  for (const Operand& term : terms) multiply_by(term, depth + 1);
}

}  // namespace lockstep::ops::rules
