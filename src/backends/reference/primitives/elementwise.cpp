#include "lockstep/ops/elementwise.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>

#include "lockstep/device/kernel.hpp"

namespace lockstep::reference {
namespace {

using ops::ScalarOp;

constexpr double undefined = std::numeric_limits<double>::quiet_NaN();

double on_floats(ScalarOp op, double a, double b) {
  switch (op) {
    case ScalarOp::neg: return -a;
    case ScalarOp::abs: return std::abs(a);
    case ScalarOp::sign: return a == 0 || std::isnan(a) ? a : std::copysign(1, a);
    case ScalarOp::floor: return std::floor(a);
    case ScalarOp::exp: return std::exp(a);
    case ScalarOp::expm1: return std::expm1(a);
    case ScalarOp::log: return std::log(a);
    case ScalarOp::log1p: return std::log1p(a);
    case ScalarOp::sqrt: return std::sqrt(a);
    case ScalarOp::rsqrt: return 1 / std::sqrt(a);
    case ScalarOp::tanh: return std::tanh(a);
    case ScalarOp::sigmoid: return 1 / (1 + std::exp(-a));
    case ScalarOp::erf: return std::erf(a);
    case ScalarOp::erfc: return std::erfc(a);
    case ScalarOp::lgamma: return std::lgamma(a);
    case ScalarOp::sin: return std::sin(a);
    case ScalarOp::cos: return std::cos(a);
    case ScalarOp::round_to_bf16: return to_float(to_bf16(static_cast<float>(a)));
    case ScalarOp::pow: return std::pow(a, b);
    case ScalarOp::atan2: return std::atan2(a, b);
    case ScalarOp::fmod: return std::fmod(a, b);
    case ScalarOp::add: return a + b;
    case ScalarOp::sub: return a - b;
    case ScalarOp::mul: return a * b;
    case ScalarOp::div: return a / b;
    case ScalarOp::minimum: return std::isunordered(a, b) ? undefined : std::min(a, b);
    case ScalarOp::maximum: return std::isunordered(a, b) ? undefined : std::max(a, b);
    default: fail(ExitCode::bug, "a bug in lockstep: floats have no scalar op {}", static_cast<int>(op));
  }
}

// A double holds any i32, and the sum of two.
double on_integers(ScalarOp op, double a, double b) {
  if (op == ScalarOp::mul) return static_cast<int32_t>(static_cast<int64_t>(a) * static_cast<int64_t>(b));
  if (op == ScalarOp::bitwise_and) return static_cast<int32_t>(a) & static_cast<int32_t>(b);
  if (op == ScalarOp::div && b == 0) return 0;
  return static_cast<int32_t>(static_cast<int64_t>(std::floor(on_floats(op, a, b))));
}

double converted(double x, DType dtype) {
  using Limits = std::numeric_limits<int32_t>;
  if (dtype == DType::f32) return static_cast<float>(x);
  if (dtype == DType::boolean) return x != 0 ? 1 : 0;
  return std::isnan(x) ? 0 : static_cast<int32_t>(std::clamp<double>(x, Limits::min(), Limits::max()));
}

double evaluate(const ops::Instruction& instruction, const double* earlier) {
  const double a = earlier[instruction.operands[0]];
  const double b = earlier[instruction.operands[1]];
  switch (instruction.op) {
    case ScalarOp::constant: return instruction.immediate;
    case ScalarOp::cast: return converted(a, instruction.dtype);
    case ScalarOp::equal: return a == b ? 1 : 0;
    case ScalarOp::not_equal: return a != b ? 1 : 0;
    case ScalarOp::less: return a < b ? 1 : 0;
    case ScalarOp::less_equal: return a <= b ? 1 : 0;
    case ScalarOp::where: return a != 0 ? b : earlier[instruction.operands[2]];
    default: break;
  }
  if (instruction.dtype != DType::f32) return on_integers(instruction.op, a, b);
  return static_cast<float>(on_floats(instruction.op, a, b));
}

double read_element(const void* tensor, DType dtype, int64_t index) {
  if (dtype == DType::f32) return static_cast<const float*>(tensor)[index];
  if (dtype == DType::i32) return static_cast<const int32_t*>(tensor)[index];
  return static_cast<const uint8_t*>(tensor)[index];
}

void write_element(double value, void* tensor, DType dtype, int64_t index) {
  if (dtype == DType::f32) {
    static_cast<float*>(tensor)[index] = static_cast<float>(value);
  } else if (dtype == DType::i32) {
    static_cast<int32_t*>(tensor)[index] = static_cast<int32_t>(value);
  } else {
    static_cast<uint8_t*>(tensor)[index] = static_cast<uint8_t>(value);
  }
}

// Which element of `part` is broadcast to element `index` of `whole`.
int64_t broadcast_source(const Shape& part, const Shape& whole, int64_t index) {
  int64_t source = 0;
  int64_t stride = 1;
  for (size_t back = 1; back <= part.size(); ++back) {
    source += index % whole[whole.size() - back] % part[part.size() - back] * stride;
    index /= whole[whole.size() - back];
    stride *= part[part.size() - back];
  }
  return source;
}

}  // namespace

Kernel prepare_elementwise(const KernelRequest& request) {
  return {.launch = [op = request.op_as<ops::Elementwise>(), inputs = request.inputs](
                        Stream&, const KernelArguments& arguments) {
    const std::vector<ops::Instruction>& instructions = op.program.instructions;
    std::array<double, ops::ScalarProgram::max_instructions> results{};
    for (int64_t i = 0, count = element_count(op.shape); i < count; ++i) {
      double* result = results.data();
      for (const ops::Instruction& instruction : instructions) {
        const size_t input = instruction.operands[0];
        *result++ = instruction.op != ScalarOp::input
                        ? evaluate(instruction, results.data())
                        : read_element(arguments.inputs[input], instruction.dtype,
                                       broadcast_source(inputs[input].shape, op.shape, i));
      }
      for (size_t output = 0; output < op.program.outputs.size(); ++output) {
        const uint8_t source = op.program.outputs[output];
        write_element(results.at(source), arguments.outputs[output], instructions[source].dtype, i);
      }
    }
  }};
}

}  // namespace lockstep::reference
