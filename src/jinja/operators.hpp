#pragma once

#include <string>
#include <string_view>

#include "jinja/value.hpp"

namespace lockstep::jinja {

/// `+ - * / // % ~`
Value calculate(std::string_view symbol, const Value& left, const Value& right);
/// `== != < <= > >=`, `in` and `not in`
bool compare(std::string_view symbol, const Value& left, const Value& right);

/// `object.name`, which finds a method before a key.
Value attribute_of(const Value& object, const std::string& name);
/// `object[key]`, which finds a key before a method.
Value item_of(const Value& object, const Value& key);
/// Each bound is an integer or none.
Value slice_of(const Value& object, const Value& start, const Value& stop, const Value& step);

}  // namespace lockstep::jinja
