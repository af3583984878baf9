#pragma once

// What a parsed template works on while it runs.

#include <array>
#include <ctime>
#include <deque>
#include <functional>
#include <optional>
#include <span>
#include <string>

#include "jinja/value.hpp"

namespace lockstep::jinja {

/// One call of `Template::render`.
struct Rendering {
  std::tm now{};
  int line = 1;  ///< Of the tag that is running.
  int64_t repeats = 0;
  int depth = 0;                     ///< Of the macros that are running, by how deeply their bodies nest.
  std::deque<Namespace> namespaces;  ///< They may hold each other, so no value owns one.

  /// For each pass of a loop and each call of a macro, so that no template runs for ever.
  void count_repeat();
};

struct Arguments {
  Rendering& rendering;
  Items positional;
  NamedValues named;

  /// One for each parameter, or null. Refuses arguments that fit none.
  std::vector<const Value*> bind(std::span<const std::string> parameters) const;

  /// The same for a builtin, of whose parameters the first `required` have no default.
  template <size_t count>
  std::array<const Value*, count> bind(const char* const (&parameters)[count], size_t required = 0) const {
    const std::vector<const Value*> bound = bind(std::vector<std::string>(parameters, parameters + count));
    std::array<const Value*, count> result{};
    for (size_t i = 0; i < count; ++i) {
      if (i < required && bound[i] == nullptr) fault("a call lacks its argument {}", parameters[i]);
      result[i] = bound[i];
    }
    return result;
  }
  const Value& only() const { return *bind({"value"}, 1).front(); }
  void expect_none() const { bind(std::span<const std::string>()); }
};

/// The variables of the template, of one pass of a loop, or of one call of a macro.
struct Scope {
  Rendering& rendering;
  const Scope* outer = nullptr;
  Namespace variables;

  Value find(const std::string& name) const;
  Scope inner() const { return {.rendering = rendering, .outer = this}; }
};

/// The variable `loop`. Items are fetched only as they are needed, since the body may change what a loop's `if` lets
/// by.
class Loop {
 public:
  explicit Loop(std::function<std::optional<Value>()> fetch) : fetch_(std::move(fetch)) {}

  /// None at the end.
  std::optional<Value> advance();
  Value attribute(const std::string& name);

 private:
  bool has_item(int64_t index);
  int64_t length();

  std::function<std::optional<Value>()> fetch_;
  Items items_;
  int64_t index_ = -1;
};

enum class Flow { go_on, break_loop, continue_loop };

/// Parsing gives these directly. There is no syntax tree.
using Expression = std::function<Value(const Scope&)>;
using Statement = std::function<Flow(Scope&, std::string& output)>;

}  // namespace lockstep::jinja
