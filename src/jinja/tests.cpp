// Jinja's tests, as in `x is defined`.

#include <map>

#include "jinja/builtins.hpp"
#include "jinja/operators.hpp"

namespace lockstep::jinja {
namespace {

bool divides(const Value& divisor, const Value& value, int64_t remainder) {
  return calculate("%", value.as_integer(), divisor) == remainder;
}

// An undefined value can be iterated, indexed and called, as far as Python can tell.
bool is_collection(const Value& value) {
  return value.string() != nullptr || value.is<Dict>() || value.is<Undefined>();
}

const std::map<std::string_view, bool (*)(const Value&)> plain_tests{
    {"boolean", [](const Value& x) { return x.is<bool>(); }},
    {"callable", [](const Value& x) { return x.is<Function>() || x.is<Undefined>() || x.is<Loop*>(); }},
    {"defined", [](const Value& x) { return !x.is<Undefined>(); }},
    {"even", [](const Value& x) { return divides(int64_t{2}, x, 0); }},
    {"false", [](const Value& x) { return x.is<bool>() && !x.is_true(); }},
    {"float", [](const Value& x) { return x.is<double>(); }},
    {"integer", [](const Value& x) { return x.is<int64_t>(); }},
    {"iterable", [](const Value& x) { return is_collection(x) || x.is<Sequence>() || x.is<Loop*>(); }},
    {"mapping", [](const Value& x) { return x.is<Dict>(); }},
    {"none", [](const Value& x) { return x.is<None>(); }},
    {"number", [](const Value& x) { return x.number().has_value(); }},
    {"odd", [](const Value& x) { return divides(int64_t{2}, x, 1); }},
    {"sequence",
     [](const Value& x) { return is_collection(x) || (x.is<Sequence>() && x.get<Sequence>()->has_indices()); }},
    {"string", [](const Value& x) { return x.string() != nullptr; }},
    {"true", [](const Value& x) { return x.is<bool>() && x.is_true(); }},
    {"undefined", [](const Value& x) { return x.is<Undefined>(); }},
};

const std::map<std::string_view, std::string_view> comparing_tests{
    {"==", "=="},         {"eq", "=="},      {"equalto", "=="}, {"!=", "!="}, {"ne", "!="}, {"<", "<"},
    {"lt", "<"},          {"lessthan", "<"}, {"<=", "<="},      {"le", "<="}, {">", ">"},   {"gt", ">"},
    {"greaterthan", ">"}, {">=", ">="},      {"ge", ">="},      {"in", "in"},
};

}  // namespace

bool apply_test(const std::string& name, const Value& value, const Arguments& arguments) {
  if (const auto test = plain_tests.find(name); test != plain_tests.end()) {
    arguments.expect_none();
    return test->second(value);
  }
  if (const auto test = comparing_tests.find(name); test != comparing_tests.end()) {
    return compare(test->second, value, arguments.only());
  }
  if (name == "divisibleby") return divides(arguments.only(), value, 0);
  // Only none, true and false are one object each.
  if (name == "sameas" && (arguments.only().is<None>() || arguments.only().is<bool>())) {
    return value.is<bool>() == arguments.only().is<bool>() && value == arguments.only();
  }
  unsupported("the test " + name);
}

}  // namespace lockstep::jinja
