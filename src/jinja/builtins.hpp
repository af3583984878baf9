#pragma once

// What a template can call: Jinja's filters, tests and globals, and the methods of Python's types.

#include <optional>
#include <string>

#include "jinja/rendering.hpp"

namespace lockstep::jinja {

Value apply_filter(const std::string& name, const Value& value, const Arguments& arguments);
bool apply_test(const std::string& name, const Value& value, const Arguments& arguments);

/// Bound to `object`. Refuses one that Python has and lockstep lacks, since a template might test for it.
std::optional<Value> find_method(const Value& object, const std::string& name);

const Namespace& global_functions();

/// Whether an optional argument is there, and not none.
inline bool is_given(const Value* argument) { return argument != nullptr && !argument->is<None>(); }
inline bool is_set(const Value* flag) { return flag != nullptr && flag->is_true(); }
inline std::optional<std::string_view> optional_text(const Value* argument) {
  return is_given(argument) ? std::optional<std::string_view>(argument->as_text()) : std::nullopt;
}

}  // namespace lockstep::jinja
