#pragma once

// Python's values, as far as a template can tell them apart.

#include <fmt/core.h>

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <stdexcept>
#include <string>
#include <string_view>
#include <utility>
#include <variant>
#include <vector>

#include "lockstep/core/json.hpp"

namespace lockstep::jinja {

/// Why a template gives no text. `Template` adds where.
struct Fault : std::runtime_error {
  using std::runtime_error::runtime_error;
};

template <typename... Parts>
[[noreturn]] void fault(fmt::format_string<Parts...> message, Parts&&... parts) {
  throw Fault(fmt::format(message, std::forward<Parts>(parts)...));
}

/// For what Jinja can do, and lockstep cannot.
[[noreturn]] void unsupported(std::string_view what);

/// Refuses a text or a list that has grown past what any conversation needs.
void check_size(size_t bytes);

class Value;
struct Arguments;
struct Dict;
struct Sequence;
struct Namespace;
class Loop;

struct Undefined {
  std::string name;  ///< What was looked for.
};
struct None {};
/// A string that went through `safe` or `escape`. Adding a plain one to it escapes that one.
struct Markup {
  std::string text;
};
using Function = std::function<Value(const Arguments&)>;
using Items = std::vector<Value>;
using Entries = std::vector<std::pair<Value, Value>>;

/// A view is what `dict.items()` gives, and a generator what `select` and `map` give.
enum class SequenceKind { list, tuple, range, view, generator };

/// Nothing but a namespace can change, so copies share their content.
class Value {
 public:
  Value(Undefined undefined = {}) : held_(std::move(undefined)) {}
  Value(None none) : held_(none) {}
  Value(bool flag) : held_(flag) {}
  Value(int64_t number) : held_(number) {}
  Value(double number) : held_(number) {}
  Value(std::string text) : held_(std::move(text)) { check_size(std::get<std::string>(held_).size()); }
  Value(const char* text) : Value(std::string(text)) {}
  Value(Markup markup) : held_(std::move(markup)) { check_size(std::get<Markup>(held_).text.size()); }
  Value(Items items, SequenceKind kind = SequenceKind::list);
  /// A later entry replaces the value of an earlier one with its key.
  explicit Value(Entries entries);
  explicit Value(Function function) : held_(std::move(function)) {}
  explicit Value(Namespace* space) : held_(space) {}
  explicit Value(Loop* loop) : held_(loop) {}

  static Value from_json(const Json& json);

  /// Null if it holds another type.
  template <typename T>
  const T* get() const {
    if constexpr (std::is_same_v<T, Sequence> || std::is_same_v<T, Dict>) {
      const auto* shared = std::get_if<std::shared_ptr<const T>>(&held_);
      return shared != nullptr ? shared->get() : nullptr;
    } else {
      return std::get_if<T>(&held_);
    }
  }
  template <typename T>
  bool is() const {
    return get<T>() != nullptr;
  }

  /// Of a string, marked up or not. Null for other types.
  const std::string* string() const { return is<Markup>() ? &get<Markup>()->text : get<std::string>(); }
  /// As in Python, a bool is one.
  std::optional<int64_t> integer() const;
  std::optional<double> number() const;

  /// These refuse other types. `as_text` refuses markup too, whose methods would escape their arguments.
  const std::string& as_text() const;
  int64_t as_integer() const;

  bool is_true() const;
  int64_t length() const;
  /// What a `for` would see.
  Items iterate() const;
  /// For messages: "a list", or that it is not defined.
  std::string describe() const;

 private:
  std::variant<Undefined, None, bool, int64_t, double, std::string, Markup, std::shared_ptr<const Sequence>,
               std::shared_ptr<const Dict>, Function, Namespace*, Loop*>
      held_;
};

/// How large a container is with all that it holds, and how deeply that nests. Both are limited.
struct Bulk {
  size_t bytes = 0;
  int depth = 0;

  /// Refuses `loop` and functions, which must not outlive the block that they come from.
  void add(const Value& member);
};

struct Sequence {
  Items items;
  SequenceKind kind = SequenceKind::list;
  Bulk bulk;
  mutable bool is_spent = false;  ///< A generator can be read once.

  bool is_list_or_tuple() const { return kind == SequenceKind::list || kind == SequenceKind::tuple; }
  bool has_indices() const { return is_list_or_tuple() || kind == SequenceKind::range; }
};

struct Dict {
  Entries entries;  ///< In the order of insertion.
  Bulk bulk;

  const Value* find(const Value& key) const;
};

using NamedValues = std::vector<std::pair<std::string, Value>>;

struct Namespace {
  NamedValues attributes;

  const Value* find(std::string_view name) const;
  void set(std::string_view name, Value value);
};

bool operator==(const Value& left, const Value& right);
/// Refuses types that Python does not order.
bool operator<(const Value& left, const Value& right);

}  // namespace lockstep::jinja
