#include "jinja/operators.hpp"

#include <algorithm>

#include "jinja/builtins.hpp"
#include "jinja/printing.hpp"
#include "jinja/rendering.hpp"
#include "jinja/strings.hpp"

namespace lockstep::jinja {
namespace {

Value calculate_integers(std::string_view symbol, int64_t left, int64_t right) {
  int64_t result = 0;
  bool overflows = false;
  if (symbol == "+") {
    overflows = __builtin_add_overflow(left, right, &result);
  } else if (symbol == "-") {
    overflows = __builtin_sub_overflow(left, right, &result);
  } else if (symbol == "*") {
    overflows = __builtin_mul_overflow(left, right, &result);
  } else if (right == -1) {
    overflows = symbol == "//" && __builtin_sub_overflow(0, left, &result);
  } else {
    // Python rounds a quotient down, and not towards 0.
    const bool differs = left % right != 0 && (left < 0) != (right < 0);
    result = symbol == "//" ? (left / right) - (differs ? 1 : 0) : (left % right) + (differs ? right : 0);
  }
  if (overflows) unsupported("integers of more than 63 bits");
  return result;
}

Value calculate_numbers(std::string_view symbol, const Value& left, const Value& right) {
  const double x = *left.number();
  const double y = *right.number();
  if (y == 0 && symbol.find_first_of("/%") == 0) fault("it divides by zero");
  if (symbol == "/") return x / y;
  if (left.integer() && right.integer()) return calculate_integers(symbol, *left.integer(), *right.integer());
  if (symbol == "+") return x + y;
  if (symbol == "-") return x - y;
  if (symbol == "*") return x * y;
  unsupported(fmt::format("{} on fractions", symbol));
}

std::optional<Value> concatenate(const Value& left, const Value& right) {
  if (left.string() != nullptr && right.string() != nullptr) {
    if (!left.is<Markup>() && !right.is<Markup>()) return *left.string() + *right.string();
    const auto escaped = [](const Value& one) { return one.is<Markup>() ? *one.string() : escape_html(*one.string()); };
    return Markup{escaped(left) + escaped(right)};
  }
  const auto* first = left.get<Sequence>();
  const auto* second = right.get<Sequence>();
  if (first == nullptr || second == nullptr || first->kind != second->kind || !first->is_list_or_tuple()) return {};
  Items items = first->items;
  items.insert(items.end(), second->items.begin(), second->items.end());
  return Value(std::move(items), first->kind);
}

std::string repeat(const std::string& text, int64_t times) {
  const auto count = static_cast<size_t>(std::max<int64_t>(times, 0));
  check_size(count);
  check_size(count * text.size());
  std::string result;
  for (size_t i = 0; i < count && !text.empty(); ++i) result += text;
  return result;
}

bool contains(const Value& whole, const Value& part) {
  if (const auto* dict = whole.get<Dict>()) return dict->find(part) != nullptr;
  if (whole.string() == nullptr) return std::ranges::count(whole.iterate(), part) > 0;
  if (part.string() == nullptr) fault("it looks for {} in a string", part.describe());
  return whole.string()->find(*part.string()) != std::string::npos;
}

std::optional<Value> find_item(const Value& object, const Value& key) {
  if (const auto* dict = object.get<Dict>()) {
    const Value* found = dict->find(key);
    return found != nullptr ? std::optional(*found) : std::nullopt;
  }
  const auto* sequence = object.get<Sequence>();
  if (!key.integer() || (sequence != nullptr ? !sequence->has_indices() : object.string() == nullptr)) return {};
  const int64_t index = *key.integer() < 0 ? *key.integer() + object.length() : *key.integer();
  if (index < 0 || index >= object.length()) return {};
  return sequence != nullptr ? sequence->items[index] : std::string(characters_of(object.as_text())[index]);
}

std::optional<Value> find_attribute(const Value& object, const std::string& name) {
  if (name.starts_with("__")) unsupported("the attribute " + name);
  if (const auto* loop = object.get<Loop*>()) return (*loop)->attribute(name);
  if (const auto* space = object.get<Namespace*>()) {
    // Jinja's sandbox hides those that start with an underscore.
    const Value* found = name.starts_with('_') ? nullptr : (*space)->find(name);
    return found != nullptr ? std::optional(*found) : std::nullopt;
  }
  return find_method(object, name);
}

void check_defined(const Value& object) {
  if (object.is<Undefined>()) fault("it looks into {}", object.describe());
}

// Those that Python's `slice.indices` gives.
std::vector<int64_t> slice_indices(int64_t length, const Value& start, const Value& stop, const Value& step) {
  const int64_t stride = step.is<None>() ? 1 : std::clamp(step.as_integer(), -length - 1, length + 1);
  if (stride == 0) fault("a slice has a step of 0");
  const int64_t lowest = stride > 0 ? 0 : -1;
  const auto place = [&](const Value& bound, bool is_high) {
    if (bound.is<None>()) return is_high ? length + lowest : lowest;
    return std::clamp(bound.as_integer() + (bound.as_integer() < 0 ? length : 0), lowest, length + lowest);
  };
  std::vector<int64_t> indices;
  const int64_t end = place(stop, stride > 0);
  for (int64_t i = place(start, stride < 0); stride > 0 ? i < end : i > end; i += stride) indices.push_back(i);
  return indices;
}

}  // namespace

Value calculate(std::string_view symbol, const Value& left, const Value& right) {
  if (symbol == "~") return to_text(left) + to_text(right);
  if (left.number() && right.number()) return calculate_numbers(symbol, left, right);
  if (symbol == "+") {
    if (std::optional<Value> joined = concatenate(left, right)) return std::move(*joined);
    fault("it cannot add {} and {}", left.describe(), right.describe());
  }
  if (symbol == "*" && left.string() != nullptr && right.integer()) return repeat(left.as_text(), *right.integer());
  unsupported(fmt::format("{} between {} and {}", symbol, left.describe(), right.describe()));
}

bool compare(std::string_view symbol, const Value& left, const Value& right) {
  if (symbol == "==" || symbol == "!=") return (left == right) == (symbol == "==");
  if (symbol.ends_with("in")) return contains(right, left) == (symbol == "in");
  return (symbol.starts_with('<') ? left < right : right < left) || (symbol.ends_with('=') && left == right);
}

Value attribute_of(const Value& object, const std::string& name) {
  check_defined(object);
  if (std::optional<Value> found = find_attribute(object, name)) return std::move(*found);
  return find_item(object, name).value_or(Undefined{name});
}

Value item_of(const Value& object, const Value& key) {
  check_defined(object);
  if (std::optional<Value> found = find_item(object, key)) return std::move(*found);
  if (key.string() == nullptr) return Undefined{key.integer() ? to_text(key) : key.describe()};
  return find_attribute(object, *key.string()).value_or(Undefined{*key.string()});
}

Value slice_of(const Value& object, const Value& start, const Value& stop, const Value& step) {
  if (const auto* sequence = object.get<Sequence>(); sequence != nullptr && sequence->has_indices()) {
    Items items;
    for (const int64_t i : slice_indices(object.length(), start, stop, step)) items.push_back(sequence->items[i]);
    return {std::move(items), sequence->kind};
  }
  if (object.string() == nullptr) fault("it cannot slice {}", object.describe());
  const std::vector<std::string_view> characters = characters_of(object.as_text());
  std::string text;
  for (const int64_t i : slice_indices(std::ssize(characters), start, stop, step)) text += characters[i];
  return text;
}

}  // namespace lockstep::jinja
