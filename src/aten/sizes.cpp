#include "aten/sizes.hpp"

#include <algorithm>
#include <cmath>
#include <map>

#include "aten/call.hpp"
#include "lockstep/core/error.hpp"
#include "lockstep/ops/math/functions.hpp"

namespace lockstep::aten {
namespace {

enum class ResultKind { as_operands, integer, real, flag };

/// Whole numbers are exact as doubles, since none may pass 2⁵³.
struct Arithmetic {
  size_t operands;
  ResultKind result;
  double (*compute)(double, double);
};

double python_modulo(double a, double b) {
  const double rest = std::fmod(a, b);
  return rest != 0 && (rest < 0) != (b < 0) ? rest + b : rest;
}

int64_t whole_number(double value) {
  if (!(std::abs(value) <= 0x1p53)) refuse("computes {}, which is no size", value);
  return static_cast<int64_t>(value);
}

const std::map<std::string_view, Arithmetic>& size_arithmetic() {
  using enum ResultKind;
  static const std::map<std::string_view, Arithmetic> table{
      {"add", {2, as_operands, [](double a, double b) { return a + b; }}},
      {"sub", {2, as_operands, [](double a, double b) { return a - b; }}},
      {"mul", {2, as_operands, [](double a, double b) { return a * b; }}},
      {"truediv", {2, real, [](double a, double b) { return a / b; }}},
      {"floordiv", {2, as_operands, [](double a, double b) { return std::round((a - python_modulo(a, b)) / b); }}},
      {"mod", {2, as_operands, python_modulo}},
      {"pow", {2, as_operands, [](double a, double b) { return std::pow(a, b); }}},
      {"neg", {1, as_operands, [](double a, double) { return -a; }}},
      {"pos", {1, as_operands, [](double a, double) { return a; }}},
      {"abs", {1, as_operands, [](double a, double) { return std::abs(a); }}},
      {"sym_max", {2, as_operands, [](double a, double b) { return std::max(a, b); }}},
      {"sym_min", {2, as_operands, [](double a, double b) { return std::min(a, b); }}},
      {"sym_float", {1, real, [](double a, double) { return a; }}},
      {"sym_int", {1, integer, [](double a, double) { return std::trunc(a); }}},
      {"trunc", {1, integer, [](double a, double) { return std::trunc(a); }}},
      {"floor", {1, integer, [](double a, double) { return std::floor(a); }}},
      {"ceil", {1, integer, [](double a, double) { return std::ceil(a); }}},
      {"round", {1, integer, [](double a, double) { return std::nearbyint(a); }}},
      {"sqrt", {1, real, [](double a, double) { return std::sqrt(a); }}},
      {"sym_sqrt", {1, real, [](double a, double) { return std::sqrt(a); }}},
      {"_sym_sqrt", {1, real, [](double a, double) { return std::sqrt(a); }}},
      {"lshift", {2, integer, [](double a, double b) { return a * std::exp2(b); }}},
      {"rshift", {2, integer, [](double a, double b) { return std::floor(a / std::exp2(b)); }}},
      {"and_", {2, integer, [](double a, double b) -> double { return whole_number(a) & whole_number(b); }}},
      {"or_", {2, integer, [](double a, double b) -> double { return whole_number(a) | whole_number(b); }}},
      {"sym_not", {1, flag, [](double a, double) -> double { return a == 0; }}},
      {"eq", {2, flag, [](double a, double b) -> double { return a == b; }}},
      {"ne", {2, flag, [](double a, double b) -> double { return a != b; }}},
      {"lt", {2, flag, [](double a, double b) -> double { return a < b; }}},
      {"le", {2, flag, [](double a, double b) -> double { return a <= b; }}},
      {"gt", {2, flag, [](double a, double b) -> double { return a > b; }}},
      {"ge", {2, flag, [](double a, double b) -> double { return a >= b; }}},
  };
  return table;
}

using OnItems = Tensor (*)(Operand, Operand);

/// The same on tensors, for the results of `item`. One of a single operand gets it twice.
OnItems find_on_items(const pt2::Node& node) {
  static const std::map<std::string_view, OnItems> table{
      {"add", ops::operator+ },
       {"sub", ops::operator- },
        {"mul", ops::operator* },
         {
             "truediv",
             ops::operator/ },
             {"floordiv", ops::exact_floor_divide},
             {"mod", ops::remainder},
             {"pow", ops::pow},
             {"sym_max", ops::maximum},
             {"sym_min", ops::minimum},
             {"neg", [](Operand a, Operand) { return 0 - a; }},
             {"abs", [](Operand a, Operand) { return maximum(a, 0 - a); }},
             {"sym_float", [](Operand a, Operand) { return a * 1.0; }},
             {"trunc", [](Operand a, Operand) { return cast(a * 1, DType::i32); }},
             {"_sym_sqrt", [](Operand a, Operand) { return pow(a, 0.5); }},
        };
  const OpName op(node.target);
  const auto found = table.find(op.name.substr(op.name.rfind('.') + 1));
  return op.library.empty() && found != table.end() ? found->second : nullptr;
}

int64_t query_size(Scope& scope, const pt2::Node& node, std::string_view query) {
  Call call(scope, node);
  const pt2::TensorMeta& meta = call.meta("self");
  if (query == "sym_numel") return element_count(scope.shape(meta));
  if (query == "sym_storage_offset") return meta.storage_offset.at(call.batch());
  const std::vector<pt2::Size>& sizes = query == "sym_size" ? meta.sizes : meta.strides;
  const int dim = call.dim();
  if (dim < -std::ssize(sizes) || dim >= std::ssize(sizes)) refuse("asks for dim {}, which its tensor lacks", dim);
  return sizes[dim < 0 ? dim + sizes.size() : dim].at(call.batch());
}

}  // namespace

bool is_size_query(const OpName& op) {
  return op.is_aten() && (op.name == "sym_size" || op.name == "sym_numel" || op.name == "sym_stride" ||
                          op.name == "sym_storage_offset");
}

bool computes_on_items(const Scope& scope, const pt2::Node& node) {
  return find_on_items(node) != nullptr && std::ranges::any_of(node.inputs, [&](const pt2::NamedArgument& input) {
           return std::holds_alternative<Variable>(scope.known(input.argument));
         });
}

Tensor compute_on_items(Scope& scope, const pt2::Node& node) {
  Call call(scope, node);
  const Operand first = call.operand(node.inputs.front().name);
  const Operand last = call.operand(node.inputs.back().name);
  const size_t first_node = call.graph().nodes().size();
  const Tensor result = find_on_items(node)(first, last);
  scope.context().integers.check_nodes(first_node);
  return result;
}

std::optional<Number> compute_number(Scope& scope, const pt2::Node& node) {
  const OpName op(node.target);
  if (is_size_query(op)) return query_size(scope, node, op.name);
  if (!op.library.empty()) return std::nullopt;

  const std::string_view function = op.name.substr(op.name.rfind('.') + 1);
  const auto found = size_arithmetic().find(function);
  if (found == size_arithmetic().end() && function != "sym_ite") return std::nullopt;
  std::vector<Number> operands;
  for (const pt2::Argument* argument : flattened_inputs(node)) operands.push_back(scope.number(*argument));
  if (function == "sym_ite" && operands.size() == 3) return operands[to_double(operands[0]) != 0 ? 1 : 2];
  if (found == size_arithmetic().end() || found->second.operands != operands.size()) return std::nullopt;

  const ResultKind kind = found->second.result;
  const double value = found->second.compute(to_double(operands.front()), to_double(operands.back()));
  const auto is_real = [](const Number& number) { return std::holds_alternative<double>(number); };
  const bool stays_whole = std::ranges::none_of(operands, is_real) && std::trunc(value) == value;
  if (kind == ResultKind::flag) return value != 0;
  if (kind == ResultKind::integer || (kind == ResultKind::as_operands && stays_whole)) return whole_number(value);
  if (!std::isfinite(value)) refuse("computes {} at a batch size of {}", value, scope.context().options.batch);
  return value;
}

}  // namespace lockstep::aten
