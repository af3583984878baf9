#include "lockstep/ops/elementwise.hpp"

#include <algorithm>
#include <numbers>

#include "lockstep/core/error.hpp"
#include "lockstep/ops/math/functions.hpp"
#include "lockstep/ops/primitives.hpp"
#include "ops/primitives/scalar.hpp"

namespace lockstep::ops {
namespace {

bool is_computed_with(DType dtype) { return dtype == DType::f32 || dtype == DType::i32 || dtype == DType::boolean; }

bool is_well_typed(const Instruction& instruction, std::span<const Instruction> earlier,
                   std::span<const TensorType> inputs) {
  const auto [op, dtype, operands, immediate] = instruction;
  if (op == ScalarOp::input) {
    return operands[0] < inputs.size() && inputs[operands[0]].dtype == dtype &&
           (is_computed_with(dtype) || dtype == DType::u8);
  }
  std::array<DType, 3> of{};
  for (size_t i = 0; i < arity(op); ++i) {
    if (operands.at(i) >= earlier.size()) return false;
    of.at(i) = earlier[operands.at(i)].dtype;
  }
  if (!is_computed_with(dtype)) return false;
  if (op <= ScalarOp::cast) return true;
  if (op < ScalarOp::pow) return dtype == DType::f32 && of[0] == dtype;
  if (op < ScalarOp::add && dtype != (op == ScalarOp::bitwise_and ? DType::i32 : DType::f32)) return false;
  if (op < ScalarOp::minimum && dtype == DType::boolean) return false;
  if (op < ScalarOp::equal) return of[0] == dtype && of[1] == dtype;
  if (op < ScalarOp::where) return dtype == DType::boolean && of[0] == of[1];
  return of[0] == DType::boolean && of[1] == dtype && of[2] == dtype;
}

std::optional<Tensor> unary_gradient(ScalarOp op, Tensor x, Tensor y, Tensor dy) {
  switch (op) {
    case ScalarOp::neg: return -dy;
    case ScalarOp::abs: return dy * sign(x);
    case ScalarOp::exp: return dy * y;
    case ScalarOp::expm1: return dy * (y + 1);
    case ScalarOp::log: return dy / x;
    case ScalarOp::log1p: return dy / (x + 1);
    case ScalarOp::sqrt: return dy / (2 * y);
    case ScalarOp::rsqrt: return -0.5 * dy * y * y * y;  // y³ alone can overflow where dy is 0.
    case ScalarOp::tanh: return dy * (1 - (y * y));
    case ScalarOp::sigmoid: return dy * (1 - y) * y;
    case ScalarOp::erf: return dy * (2 * std::numbers::inv_sqrtpi * exp(-(x * x)));
    case ScalarOp::erfc: return dy * (-2 * std::numbers::inv_sqrtpi * exp(-(x * x)));
    case ScalarOp::lgamma: return dy * digamma(x);
    case ScalarOp::sin: return dy * cos(x);
    case ScalarOp::cos: return dy * -sin(x);
    case ScalarOp::round_to_bf16: return round_to_bf16(dy);
    case ScalarOp::cast: return dy;
    default: return std::nullopt;  // `sign` and `floor` are flat.
  }
}

// PyTorch defines both as 0 where the formula would multiply 0 by ∞.
Tensor pow_gradient(bool by_base, const Operand& base, const Operand& exponent, Tensor y, Tensor dy) {
  const auto [b, e] = as_tensors(base, exponent);
  return dy * (by_base ? where(e == 0, 0, e * pow(b, e - 1)) : where(logical_and(b == 0, e >= 0), 0, y * log(b)));
}

// PyTorch defines both as 0 at the origin.
Tensor atan2_gradient(bool by_rise, const Operand& rise, const Operand& run, Tensor dy) {
  const auto [y, x] = as_tensors(rise, run);
  const Tensor square = (x * x) + (y * y);
  return dy * where(square == 0, 0, (by_rise ? x : -y) / square);
}

// By operand `index`, and of the result's shape.
std::optional<Tensor> operand_gradient(ScalarOp op, size_t index, const std::vector<Operand>& x, Tensor y, Tensor dy) {
  if (x.size() == 1) return unary_gradient(op, *x[0].tensor, y, dy);
  const Operand& self = x[index];
  const Operand& other = x[index == 0 ? 1 : 0];
  switch (op) {
    case ScalarOp::pow: return pow_gradient(index == 0, x[0], x[1], y, dy);
    case ScalarOp::atan2: return atan2_gradient(index == 0, x[0], x[1], dy);
    case ScalarOp::fmod: return index == 0 ? dy : -dy * trunc(other / self);
    case ScalarOp::add: return dy;
    case ScalarOp::sub: return index == 0 ? dy : -dy;
    case ScalarOp::mul: return dy * other;
    case ScalarOp::div: return index == 0 ? dy / other : -dy * (y / self);
    // A tie is shared.
    case ScalarOp::minimum: return where(self > other, 0, where(self == other, dy * 0.5, dy));
    case ScalarOp::maximum: return where(self < other, 0, where(self == other, dy * 0.5, dy));
    case ScalarOp::where: return index == 1 ? where(*x[0].tensor, dy, 0) : where(*x[0].tensor, 0, dy);
    default: fail(ExitCode::bug, "a bug in lockstep: the scalar op {} has no gradient", static_cast<int>(op));
  }
}

}  // namespace

Shape broadcast_shapes(const Shape& a, const Shape& b) {
  Shape result = a.size() < b.size() ? b : a;
  const Shape& shorter = a.size() < b.size() ? a : b;
  auto size = result.end() - std::ssize(shorter);
  for (const int64_t other : shorter) {
    if (*size != other && *size != 1 && other != 1) {
      refuse("needs shapes that broadcast, but gets {} and {}", to_string(a), to_string(b));
    }
    if (*size == 1) *size = other;
    ++size;
  }
  return result;
}

std::vector<TensorType> Elementwise::infer(std::span<const TensorType> inputs) const {
  const std::span instructions(program.instructions);
  expect(inputs.size() <= ScalarProgram::max_inputs && instructions.size() <= ScalarProgram::max_instructions &&
             !program.outputs.empty() && program.outputs.size() <= ScalarProgram::max_outputs,
         "a scalar program keeps its limits");
  check_rank(shape);
  for (const TensorType& input : inputs) {
    if (broadcast_shapes(input.shape, shape) != shape) {
      refuse("cannot expand {} to {}", to_string(input.shape), to_string(shape));
    }
  }
  for (size_t index = 0; index < instructions.size(); ++index) {
    expect(is_well_typed(instructions[index], instructions.first(index), inputs), "a scalar program is well typed");
  }
  std::vector<TensorType> outputs;
  outputs.reserve(program.outputs.size());
  for (const uint8_t output : program.outputs) outputs.push_back({shape, program.instructions.at(output).dtype});
  return outputs;
}

InputGradients Elementwise::gradient(Graph& graph, const GradientRequest& request) const {
  const Instruction& last = program.instructions.back();
  expect(program.instructions.size() == arity(last.op) + 1 && program.outputs == std::vector{uint8_t(arity(last.op))},
         "gradients are taken before programs are joined");
  const Tensor dy(graph, request.output_gradient());
  if (last.op == ScalarOp::input) return {sum_to_size(dy, graph.shape(request.inputs[0])).id()};

  std::vector<Operand> operands;
  std::vector<size_t> operand_of_input(request.inputs.size());
  for (size_t index = 0; index < arity(last.op); ++index) {
    const Instruction& leaf = program.instructions[last.operands.at(index)];
    if (leaf.op == ScalarOp::input) {
      operand_of_input[leaf.operands[0]] = index;
      operands.emplace_back(Tensor(graph, request.inputs[leaf.operands[0]]));
    } else {
      operands.emplace_back(leaf.immediate);
    }
  }
  InputGradients gradients(request.inputs.size());
  for (size_t input = 0; input < gradients.size(); ++input) {
    if (!request.wanted[input]) continue;
    const auto full_size =
        operand_gradient(last.op, operand_of_input[input], operands, {graph, request.outputs[0]}, dy);
    if (full_size) gradients[input] = sum_to_size(*full_size, graph.shape(request.inputs[input])).id();
  }
  return gradients;
}

}  // namespace lockstep::ops
