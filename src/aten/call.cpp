#include "aten/call.hpp"

#include <algorithm>
#include <cmath>
#include <limits>
#include <set>

#include "aten/scope.hpp"
#include "lockstep/aten/op_name.hpp"
#include "lockstep/core/error.hpp"
#include "lockstep/core/text.hpp"

namespace lockstep::aten {
namespace {

template <typename Value>
Value fallback_for(std::string_view name, std::optional<Value> fallback) {
  if (!fallback) refuse("needs the argument {}", quote(name));
  return *std::move(fallback);
}

int64_t integer_of(const Number& number, std::string_view name) {
  if (const auto* integer = std::get_if<int64_t>(&number)) return *integer;
  const double value = to_double(number);
  if (std::trunc(value) != value || std::abs(value) > 0x1p53)
    refuse("needs a whole {}, but gets {}", quote(name), value);
  return static_cast<int64_t>(value);
}

int dim_of(int64_t value) {
  constexpr int64_t most = 64;
  if (value < -most || value > most) refuse("works along dim {}, which no tensor has", value);
  return static_cast<int>(value);
}

Tensor key_or_refuse(const std::optional<Tensor>& key) {
  if (!key) refuse("draws random numbers, for which there is no key here");
  return *key;
}

}  // namespace

Call::Call(Scope& scope, const pt2::Node& node)
    : scope_(scope), node_(node), results_(flattened(node.outputs)), is_read_(node.inputs.size()) {}

Graph& Call::graph() { return scope_.context().graph; }
FrontEnd& Call::front_end() { return scope_.context().front_end; }
ops::ConstantFolder& Call::constants() { return scope_.context().constants; }
const pt2::Graph& Call::program_graph() const { return scope_.program_graph(); }
int64_t Call::batch() const { return scope_.context().options.batch; }
Tensor Call::sample_keys() const { return key_or_refuse(scope_.context().options.sample_keys); }
Tensor Call::step_key() const { return key_or_refuse(scope_.context().options.step_key); }
void Call::warn(std::string sentence) { scope_.context().warn(std::move(sentence)); }
uint64_t Call::number_in_program() const { return scope_.number_of(node_); }
bool Call::in_training_pass() const { return scope_.context().options.mode != Mode::evaluation; }
bool Call::training(std::string_view name) { return flag(name) && in_training_pass(); }

std::string_view Call::overload() const {
  std::string_view overload = OpName(node_.target).overload;
  if (overload.ends_with("_out")) overload.remove_suffix(4);
  return overload;
}

const pt2::Argument* Call::find(std::string_view name) const {
  const auto found = std::ranges::find(node_.inputs, name, &pt2::NamedArgument::name);
  const bool is_given = found != node_.inputs.end() && found->argument.as<pt2::Argument::None>() == nullptr;
  return is_given ? &found->argument : nullptr;
}

void Call::ignore(std::string_view name) {
  const auto found = std::ranges::find(node_.inputs, name, &pt2::NamedArgument::name);
  if (found != node_.inputs.end()) is_read_[found - node_.inputs.begin()] = true;
}

const pt2::Argument* Call::read(std::string_view name) {
  ignore(name);
  return find(name);
}

const pt2::Argument& Call::require(std::string_view name) {
  const pt2::Argument* argument = read(name);
  if (argument == nullptr) refuse("needs the argument {}", quote(name));
  return *argument;
}

Arguments Call::items(std::string_view name) {
  const pt2::Argument* argument = read(name);
  return argument == nullptr ? Arguments() : flattened({argument, 1});
}

void Call::check_all_read() const {
  static const std::set<std::string_view> in_results{"dtype", "layout", "device", "pin_memory", "memory_format", "out"};
  for (size_t index = 0; index < node_.inputs.size(); ++index) {
    const auto& [name, argument] = node_.inputs[index];
    if (is_read_[index] || argument.as<pt2::Argument::None>() != nullptr) continue;
    if (const auto* other = argument.as<pt2::Argument::Unsupported>()) refuse("cannot take {}", other->what);
    if (!in_results.contains(name)) refuse("is not supported with the argument {}", quote(name));
  }
}

bool Call::has(std::string_view name) { return find(name) != nullptr; }

bool Call::is_tensor(std::string_view name) const {
  const pt2::Argument* argument = find(name);
  return argument != nullptr && name_of(*argument) != nullptr &&
         std::holds_alternative<Variable>(scope_.known(*argument));
}

Operand Call::to_operand(const pt2::Argument& argument) {
  const Binding binding = scope_.known(argument);
  if (const auto* variable = std::get_if<Variable>(&binding)) return scope_.context().variables.read(*variable);
  const auto& number = std::get<Number>(binding);
  Operand operand = to_double(number);
  if (std::holds_alternative<bool>(number)) operand.dtype = DType::boolean;
  if (std::holds_alternative<int64_t>(number)) operand.dtype = DType::i32;
  return operand;
}

Tensor Call::to_tensor(const pt2::Argument& argument) {
  const Operand operand = to_operand(argument);
  if (operand.tensor) return *operand.tensor;
  const bool is_wide = operand.dtype == DType::i32 && std::abs(operand.number) > std::numeric_limits<int32_t>::max();
  return ops::full(graph(), {}, operand.number, is_wide && result_dtype() == DType::f32 ? DType::f32 : operand.dtype);
}

Tensor Call::tensor(std::string_view name) { return to_tensor(require(name)); }
Operand Call::operand(std::string_view name) { return to_operand(require(name)); }

std::optional<Tensor> Call::optional_tensor(std::string_view name) {
  return has(name) ? std::optional(tensor(name)) : std::nullopt;
}

std::vector<Tensor> Call::tensors(std::string_view name) {
  std::vector<Tensor> list;
  for (const pt2::Argument* item : items(name)) list.push_back(to_tensor(*item));
  return list;
}

std::vector<std::optional<Tensor>> Call::optional_tensors(std::string_view name) {
  std::vector<std::optional<Tensor>> list;
  for (const pt2::Argument* item : items(name)) {
    list.push_back(item->as<pt2::Argument::None>() != nullptr ? std::nullopt : std::optional(to_tensor(*item)));
  }
  return list;
}

const pt2::TensorMeta& Call::meta(std::string_view name) const {
  const pt2::Argument* argument = find(name);
  if (argument == nullptr) refuse("needs the argument {}", quote(name));
  return scope_.meta(*argument);
}

pt2::ScalarType Call::scalar_type(std::string_view name) const {
  const pt2::Argument* argument = find(name);
  if (argument == nullptr || argument->as<pt2::Argument::TensorName>() != nullptr) return meta(name).dtype;
  if (const auto* type = argument->as<pt2::ScalarType>()) return *type;
  const Number number = scope_.number(*argument);
  if (std::holds_alternative<bool>(number)) return pt2::ScalarType::boolean;
  return std::holds_alternative<int64_t>(number) ? pt2::ScalarType::i64 : pt2::ScalarType::f32;
}

std::optional<size_t> Call::input_index(std::string_view name) {
  if (!has(name)) return std::nullopt;
  return scope_.context().variables.unwritten_input(scope_.variable(require(name)));
}

void Call::update_statistics(const BatchStatistics& statistics) {
  front_end().batch_statistics(statistics);
  for (const char* name : {"running_mean", "running_var"}) {
    scope_.context().variables.defer_write(scope_.variable(require(name)));
  }
}

int64_t Call::integer(std::string_view name, std::optional<int64_t> fallback) {
  const Arguments given = items(name);
  if (given.size() > 1) refuse("needs one number for {}, but gets a list", quote(name));
  return given.empty() ? fallback_for(name, fallback) : integer_of(scope_.number(*given.front()), name);
}

std::optional<double> Call::optional_number(std::string_view name) {
  return has(name) ? std::optional(to_double(scope_.number(require(name)))) : std::nullopt;
}

double Call::number(std::string_view name, std::optional<double> fallback) {
  return fallback_for(name, has(name) ? optional_number(name) : fallback);
}

bool Call::flag(std::string_view name, std::optional<bool> fallback) {
  return has(name) ? number(name) != 0 : fallback_for(name, fallback);
}

std::string Call::text(std::string_view name, std::optional<std::string> fallback) {
  if (!has(name)) return fallback_for(name, std::move(fallback));
  const auto* given = require(name).as<std::string>();
  if (given == nullptr) refuse("needs a string for {}", quote(name));
  return *given;
}

int Call::dim(std::string_view name, std::optional<int> fallback) { return dim_of(integer(name, fallback)); }

std::vector<int64_t> Call::integers(std::string_view name) {
  std::vector<int64_t> list;
  for (const pt2::Argument* item : items(name)) list.push_back(integer_of(scope_.number(*item), name));
  return list;
}

std::vector<double> Call::numbers(std::string_view name) {
  std::vector<double> list;
  for (const pt2::Argument* item : items(name)) list.push_back(to_double(scope_.number(*item)));
  return list;
}

std::vector<int> Call::dims(std::string_view name) {
  std::vector<int> list;
  for (const int64_t value : integers(name)) list.push_back(dim_of(value));
  return list;
}

std::vector<int64_t> Call::integers(std::string_view name, size_t count, std::optional<int64_t> fallback) {
  std::vector<int64_t> list = integers(name);
  if (list.empty()) list = {fallback_for(name, fallback)};
  if (list.size() == 1) list = std::vector(count, list.front());
  if (list.size() != count) refuse("needs {} numbers for {}, but gets {}", count, quote(name), list.size());
  return list;
}

size_t Call::result_count() const { return results_.size(); }
Shape Call::result_shape(size_t result) const { return scope_.shape(result_meta(result)); }
DType Call::result_dtype(size_t result) const { return graph_dtype(result_meta(result).dtype); }

const pt2::TensorMeta& Call::result_meta(size_t result) const {
  if (result >= results_.size()) refuse("has too few results");
  return scope_.meta(*results_[result]);
}

}  // namespace lockstep::aten
