#pragma once

#include <array>
#include <cstdint>
#include <utility>

#include "lockstep/core/host_device.hpp"
#include "lockstep/graph/op.hpp"

namespace lockstep::ops {

/// Floats follow IEEE 754 and the C library, so they pass a NaN on, but for NaN⁰ and 1^NaN. So do `sign`,
/// `minimum` and `maximum`: the guards depend on it. Each result is rounded to fp32 and no two instructions are
/// contracted, so fusing changes no bit. Integers wrap. A bool or a byte is an integer while it is computed with.
enum class ScalarOp : uint8_t {
  input,     ///< The element of input number `operands[0]`.
  constant,  ///< The `immediate`.
  cast,      ///< To f32, to i32, or to bool as `x != 0`. A float is cut towards 0 and saturates, and a NaN gives 0.
  // Of one float.
  neg,
  abs,
  sign,
  floor,
  exp,
  expm1,
  log,
  log1p,
  sqrt,
  rsqrt,
  tanh,
  sigmoid,
  erf,
  erfc,
  lgamma,
  sin,
  cos,
  round_to_bf16,  ///< As `to_bf16` does.
  // Of two floats.
  pow,
  atan2,
  fmod,
  // Of two integers.
  bitwise_and,
  // Of two floats or of two integers.
  add,
  sub,
  mul,
  div,  ///< Of integers, it rounds down, and gives 0 for a divisor of 0.
  minimum,
  maximum,
  // Likewise, and they give a bool.
  equal,
  not_equal,
  less,
  less_equal,
  where,  ///< (a bool, the result if it is true, the result if not)
};

/// How many earlier results it reads.
LOCKSTEP_HOST_DEVICE constexpr size_t arity(ScalarOp op) {
  if (op <= ScalarOp::constant) return 0;
  if (op < ScalarOp::pow) return 1;
  return op < ScalarOp::where ? 2 : 3;
}

struct Instruction {
  ScalarOp op = ScalarOp::constant;
  DType dtype = DType::f32;           ///< Of its result: f32, i32 or bool. An `input` may also be u8.
  std::array<uint8_t, 3> operands{};  ///< Earlier instructions, by their index.
  double immediate = 0;               ///< Exact in `dtype`.

  bool operator==(const Instruction&) const = default;
};

/// What is computed for each element.
struct ScalarProgram {
  static constexpr size_t max_inputs = 8;
  static constexpr size_t max_outputs = 4;
  static constexpr size_t max_instructions = 32;

  std::vector<Instruction> instructions;
  std::vector<uint8_t> outputs;  ///< Instructions, by their index.
};

/// (inputs that broadcast to `shape`, or none) → the program's outputs, each of `shape`.
/// `Tensor`'s functions emit programs of one function, and `compile` joins them to save passes over memory.
struct Elementwise : NamedOp<Elementwise> {
  static constexpr std::string_view name = "elementwise";
  Elementwise(ScalarProgram computed, Shape result) : program(std::move(computed)), shape(std::move(result)) {}
  std::vector<TensorType> infer(std::span<const TensorType> inputs) const override;
  InputGradients gradient(Graph& graph, const GradientRequest& request) const override;

  ScalarProgram program;
  Shape shape;
};

/// As in NumPy. It refuses shapes that do not broadcast.
Shape broadcast_shapes(const Shape& a, const Shape& b);

}  // namespace lockstep::ops
