#include "compile/function_name.hpp"

#include "lockstep/ops/elementwise.hpp"
#include "lockstep/ops/primitives.hpp"

namespace lockstep {
namespace {

std::string_view scalar_op_name(ops::ScalarOp op) {
  using enum ops::ScalarOp;
  switch (op) {
    case input: return "expand";
    case constant: return "full";
    case cast: return "cast";
    case neg: return "neg";
    case abs: return "abs";
    case sign: return "sign";
    case floor: return "floor";
    case exp: return "exp";
    case expm1: return "expm1";
    case log: return "log";
    case log1p: return "log1p";
    case sqrt: return "sqrt";
    case rsqrt: return "rsqrt";
    case tanh: return "tanh";
    case sigmoid: return "sigmoid";
    case erf: return "erf";
    case erfc: return "erfc";
    case lgamma: return "lgamma";
    case sin: return "sin";
    case cos: return "cos";
    case round_to_bf16: return "round_to_bf16";
    case pow: return "pow";
    case atan2: return "atan2";
    case fmod: return "fmod";
    case bitwise_and: return "bitwise_and";
    case add: return "add";
    case sub: return "sub";
    case mul: return "mul";
    case div: return "div";
    case minimum: return "minimum";
    case maximum: return "maximum";
    case equal: return "eq";
    case not_equal: return "ne";
    case less: return "lt";
    case less_equal: return "le";
    case where: return "where";
  }
  return "";
}

}  // namespace

std::string_view function_name(const Op& op) {
  if (op.kind() == ops::Reduce::name) {
    return static_cast<const ops::Reduce&>(op).op == ops::ReduceOp::sum ? "sum" : "amax";
  }
  if (op.kind() != ops::Elementwise::name) return "";
  const ops::ScalarProgram& program = static_cast<const ops::Elementwise&>(op).program;
  return scalar_op_name(program.instructions[program.outputs.front()].op);
}

}  // namespace lockstep
