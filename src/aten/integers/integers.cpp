#include "aten/integers/integers.hpp"

#include <algorithm>
#include <bit>
#include <cmath>
#include <limits>
#include <set>
#include <string>

#include "aten/table.hpp"
#include "lockstep/aten/op_name.hpp"
#include "lockstep/ops/elementwise.hpp"
#include "lockstep/ops/faults.hpp"
#include "lockstep/ops/math/functions.hpp"
#include "lockstep/ops/primitives.hpp"

namespace lockstep::aten {
namespace {

enum class WideOp { add, sub, rsub, mul, bit_and, bit_or, bit_xor, shift_left, shift_right, remainder };

std::optional<WideOp> wide_op(std::string_view name) {
  using enum WideOp;
  static const std::map<std::string_view, WideOp> table{{"add", add},
                                                        {"sub", sub},
                                                        {"subtract", sub},
                                                        {"rsub", rsub},
                                                        {"mul", mul},
                                                        {"multiply", mul},
                                                        {"__and__", bit_and},
                                                        {"bitwise_and", bit_and},
                                                        {"__or__", bit_or},
                                                        {"bitwise_or", bit_or},
                                                        {"__xor__", bit_xor},
                                                        {"bitwise_xor", bit_xor},
                                                        {"__lshift__", shift_left},
                                                        {"bitwise_left_shift", shift_left},
                                                        {"__rshift__", shift_right},
                                                        {"bitwise_right_shift", shift_right},
                                                        {"remainder", remainder}};
  const auto found = table.find(name);
  return found == table.end() ? std::nullopt : std::optional(found->second);
}

/// The other ops that can outgrow their operands. Their rows never wrap on purpose.
bool may_outgrow(std::string_view op) {
  static const std::set<std::string_view> names{"sum",      "nansum",  "cumsum", "prod",        "cumprod",  "square",
                                                "addcmul",  "matmul",  "mm",     "bmm",         "mv",       "dot",
                                                "outer",    "inner",   "einsum", "kron",        "to",       "copy",
                                                "_to_copy", "type_as", "diff",   "scatter_add", "index_add"};
  return names.contains(op);
}

/// Wrapping moves a value by at least 2³², which no rounding of its `estimate` in floats can hide.
Tensor has_wrapped(Tensor x, Tensor estimate) { return abs(estimate - x) > 0x1p31; }

std::optional<Tensor> overflow_in(Graph& graph, const Node& node) {
  const Tensor result(graph, node.outputs.front());
  if (result.dtype() != DType::i32 || result.numel() == 0 || node.inputs.empty()) return std::nullopt;
  std::vector<Tensor> inputs = ops::tensors_of(graph, node.inputs);
  const auto estimate = [&](std::shared_ptr<const Op> op) {
    for (Tensor& input : inputs) input = cast(input, DType::f32);
    return has_wrapped(result, call_all(std::move(op), inputs).front());
  };
  const auto* reduce = node.op->as<ops::Reduce>();
  if ((reduce != nullptr && reduce->op == ops::ReduceOp::sum) || node.op->as<ops::Cumsum>() != nullptr) {
    return estimate(node.op);
  }
  const auto* function = node.op->as<ops::Elementwise>();
  if (function == nullptr) return std::nullopt;
  using enum ops::ScalarOp;
  const ops::ScalarOp op = function->program.instructions.back().op;
  // What no i64 holds either, such as log(0), has no defined result. Models compute it, and then choose another.
  if (op == cast && inputs[0].dtype() == DType::f32) {
    return logical_and(ops::abs(inputs[0]) >= 0x1p31, ops::abs(inputs[0]) < 0x1p63);
  }
  if (op != add && op != sub && op != mul) return std::nullopt;
  ops::ScalarProgram in_floats = function->program;
  for (ops::Instruction& instruction : in_floats.instructions) {
    instruction.dtype = DType::f32;
    instruction.immediate = static_cast<float>(instruction.immediate);
  }
  return estimate(std::make_shared<const ops::Elementwise>(std::move(in_floats), function->shape));
}

std::optional<Tensor> overflow_since(Graph& graph, size_t first_node) {
  const std::vector<Node> nodes(graph.nodes().begin() + static_cast<ptrdiff_t>(first_node), graph.nodes().end());
  // A loss finds its sums by their origin, so the estimates need another.
  const Origin origin = graph.origin();
  graph.set_origin({.layer = origin.layer, .type = std::string(ops::overflow_fault), .source = origin.source});
  std::optional<Tensor> found;
  for (const Node& node : nodes) {
    const std::optional<Tensor> flags = overflow_in(graph, node);
    if (flags) found = found ? maximum(*found, amax(*flags)) : amax(*flags);
  }
  graph.set_origin(origin);
  return found;
}

/// Masks and positions are made of such constants, which then cost no check.
bool is_narrow_constant(Call& call, Tensor x) {
  const ops::FoldedTensor* folded = call.constants().fold(x);
  return folded != nullptr && std::ranges::all_of(folded->values, [](float value) { return std::abs(value) < 0x1p31; });
}

/// Whether 64 bits can do it, with a number where they need one.
bool takes_other(Call& call, WideOp op) {
  if (op < WideOp::shift_left) return true;
  if (call.is_tensor("other")) return false;
  const int64_t other = call.integer("other");
  if (op != WideOp::remainder) return other >= 0 && other < 64;
  return other > 0 && (std::in_range<int32_t>(other) || std::has_single_bit(static_cast<uint64_t>(other)));
}

WideInteger wide_result(Call& call, WideOp op, const WideInteger& self, const WideInteger& other) {
  const auto number = [&](uint64_t bits) { return WideInteger(call.graph(), static_cast<int64_t>(bits)); };
  const auto scaled = [&](const WideInteger& x) { return call.has("alpha") ? x * number(call.integer("alpha")) : x; };
  switch (op) {
    case WideOp::add: return self + scaled(other);
    case WideOp::sub: return self - scaled(other);
    case WideOp::rsub: return other - scaled(self);
    case WideOp::mul: return self * other;
    case WideOp::bit_and: return self.bitwise(ops::bitwise_and, other);
    case WideOp::bit_or: return self.bitwise(ops::bitwise_or, other);
    case WideOp::bit_xor: return self.bitwise(ops::bitwise_xor, other);
    case WideOp::shift_left: return self * number(uint64_t{1} << call.integer("other"));
    case WideOp::shift_right: return self >> call.integer("other");
    case WideOp::remainder: break;
  }
  const int64_t modulus = call.integer("other");
  if (std::has_single_bit(static_cast<uint64_t>(modulus))) return self.bitwise(ops::bitwise_and, number(modulus - 1));
  return WideInteger(self.remainder(static_cast<int32_t>(modulus)));
}

}  // namespace

std::vector<Tensor> Integers::translate(Call& call, const Row& row) {
  const std::string op = OpName(call.node().target).out_of_place();
  // Narrower ones wrap in PyTorch too.
  const bool is_i64 = call.result_meta().dtype == pt2::ScalarType::i64;
  if (const std::optional<Tensor> result = is_i64 ? arithmetic(call, row, op) : std::nullopt) return {*result};

  const size_t first_node = graph_.nodes().size();
  std::vector<Tensor> results = row.translate(call).tensors;
  const bool of_bools = call.is_tensor("self") && call.scalar_type("self") == pt2::ScalarType::boolean;
  if (is_i64 && may_outgrow(op) && !of_bools && !is_narrow_constant(call, results.at(0))) check_nodes(first_node);
  if (is_i64 && (op == "pow" || wide_op(op) == WideOp::shift_left)) {
    const Operand self = call.operand("self");
    const Tensor estimate =
        op == "pow" ? pow(self, relu(call.tensor("exponent"))) : self * ops::pow(2, call.tensor("other"));
    faults_.push_back(fault(abs(estimate) > 0x1p31, ops::overflow_fault));
  }
  if (op == "div" || op == "divide" || op == "floor_divide" || op == "remainder" || op == "fmod") {
    const Operand divisor = call.operand("other");
    if (divisor.tensor || divisor.number == 0) faults_.push_back(fault(call.tensor("other") == 0, ops::division_fault));
  }
  check_indices(call, op);
  return results;
}

WideInteger Integers::widened(Call& call, std::string_view name) {
  if (!call.is_tensor(name)) return {graph_, call.integer(name)};
  const auto found = wide_.find(call.tensor(name).id());
  return found != wide_.end() ? found->second.value : WideInteger(call.tensor(name));
}

std::optional<Tensor> Integers::arithmetic(Call& call, const Row& row, std::string_view name) {
  const std::optional<WideOp> op = wide_op(name);
  if (!op || !takes_other(call, *op)) return std::nullopt;
  bool has_wide_tensor = false;
  bool has_wide_number = *op == WideOp::shift_left;
  for (const char* operand : {"self", "other", "alpha"}) {
    if (call.is_tensor(operand)) {
      has_wide_tensor |= wide_.contains(call.tensor(operand).id());
    } else if (call.has(operand)) {
      has_wide_number |= !std::in_range<int32_t>(call.integer(operand));
    }
  }
  const bool grows = *op <= WideOp::mul;
  if (!grows && !has_wide_tensor && !has_wide_number) return std::nullopt;

  // The row's plain result is cheaper, and lets `arange(batch) * n + index` be seen to find a sample's own rows.
  const size_t first_node = graph_.nodes().size();
  std::optional<Tensor> narrow;
  std::optional<Tensor> flags;
  if (grows && !has_wide_number) narrow = row.translate(call).tensors.at(0);
  if (narrow && !has_wide_tensor) {
    if (is_narrow_constant(call, *narrow)) return narrow;
    flags = overflow_since(graph_, first_node);
  }
  const WideInteger self = widened(call, "self");
  const WideInteger value = wide_result(call, *op, self, widened(call, "other"));
  if (!narrow) narrow = value.narrow();
  wide_.emplace(narrow->id(), Wide{value, fault(flags ? *flags : value.overflows(), ops::overflow_fault)});
  own_nodes_.emplace_back(first_node, graph_.nodes().size());
  return narrow;
}

void Integers::check_nodes(size_t first_node) {
  const std::optional<Tensor> flags = overflow_since(graph_, first_node);
  if (flags) faults_.push_back(fault(*flags, ops::overflow_fault));
}

// Floats need no check: they become NaN by themselves.
void Integers::check_indices(Call& call, std::string_view op) {
  const auto check = [&](Tensor index, int64_t size, bool wraps) {
    if (index.dtype() != DType::i32 || index.numel() == 0) return;
    const Tensor flags = logical_or(index < (wraps ? -size : 0), index >= size);
    const ops::FoldedTensor* known = call.constants().fold(flags);
    if (known == nullptr || std::ranges::count(known->values, 1.0F) > 0) {
      faults_.push_back(fault(flags, ops::index_fault));
    }
  };
  if (op == "one_hot") check(call.tensor(), call.integer("num_classes"), false);
  if (op == "index" || op == "index_put" || op == "_unsafe_index" || op == "_index_put_impl") {
    int dim = 0;
    for (const std::optional<Tensor>& index : call.optional_tensors("indices")) {
      if (index) check(*index, call.tensor().size(dim), true);
      ++dim;
    }
    return;
  }
  const char* name = op == "take_along_dim" ? "indices" : "index";
  if (!call.is_tensor(name) || !call.is_tensor("self")) return;
  const Tensor x = call.tensor();
  const bool wraps = op == "take" || op == "put" || op == "index_fill" || op == "take_along_dim" || op == "select";
  check(call.tensor(name), call.has("dim") && x.dim() > 0 ? x.size(call.dim()) : x.numel(), wraps);
}

void Integers::push_condition(Tensor holds) {
  conditions_.push_back(conditions_.empty() ? holds : logical_and(conditions_.back(), holds));
}

Integers::Fault Integers::fault(Tensor flags, std::string_view kind) const {
  const Origin& origin = graph_.origin();
  return {.flags = conditions_.empty() ? flags : logical_and(flags, conditions_.back()),
          .origin = {.layer = origin.layer, .type = std::string(kind), .source = origin.source}};
}

std::optional<Tensor> Integers::finish(std::span<const Tensor> results) {
  std::set<ValueId> narrowed;
  for (const Tensor result : results) narrowed.insert(result.id());
  size_t next = 0;
  own_nodes_.emplace_back(graph_.nodes().size(), graph_.nodes().size());
  for (const auto& [first, end] : own_nodes_) {
    for (; next < first && !wide_.empty(); ++next) {
      narrowed.insert(graph_.nodes()[next].inputs.begin(), graph_.nodes()[next].inputs.end());
    }
    next = end;
  }
  for (const auto& [id, wide] : wide_) {
    if (narrowed.contains(id)) faults_.push_back(wide.if_narrowed);
  }

  std::optional<Tensor> total;
  for (const Fault& each : faults_) {
    graph_.set_origin(each.origin);
    const Tensor signal = ops::nan_if_any(each.flags);
    total = total ? *total + signal : signal;
  }
  return total;
}

}  // namespace lockstep::aten
