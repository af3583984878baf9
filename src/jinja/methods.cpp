#include <algorithm>
#include <map>

#include "jinja/builtins.hpp"
#include "jinja/printing.hpp"
#include "jinja/strings.hpp"

namespace lockstep::jinja {
namespace {

template <typename Object>
using Methods = std::map<std::string_view, Value (*)(const Object&, const Arguments&)>;

Value list_of(std::vector<std::string> texts) {
  return Items(std::make_move_iterator(texts.begin()), std::make_move_iterator(texts.end()));
}

template <Ends ends>
Value strip_method(const std::string& text, const Arguments& arguments) {
  return std::string(strip(text, ends, optional_text(arguments.bind({"chars"}).front())));
}

template <Ends from>
Value split_method(const std::string& text, const Arguments& arguments) {
  const auto [separator, most] = arguments.bind({"sep", "maxsplit"});
  return list_of(split(text, optional_text(separator), most != nullptr ? most->as_integer() : -1, from));
}

template <Ends end>
Value has_at_end(const std::string& text, const Arguments& arguments) {
  const Value& sought = arguments.only();
  const bool is_tuple = sought.is<Sequence>() && sought.get<Sequence>()->kind == SequenceKind::tuple;
  return std::ranges::any_of(is_tuple ? sought.iterate() : Items{sought}, [&](const Value& one) {
    return end == Ends::left ? text.starts_with(one.as_text()) : text.ends_with(one.as_text());
  });
}

template <Ends from>
Value find_method_of_text(const std::string& text, const Arguments& arguments) {
  const std::string& sought = arguments.only().as_text();
  const size_t at = from == Ends::left ? text.find(sought) : text.rfind(sought);
  return at == std::string::npos ? -1 : count_characters(std::string_view(text).substr(0, at));
}

template <std::string (*change)(std::string_view)>
Value case_method(const std::string& text, const Arguments& arguments) {
  arguments.expect_none();
  return change(text);
}

Value replace_method(const std::string& text, const Arguments& arguments) {
  const auto [old, with, most] = arguments.bind({"old", "new", "count"}, 2);
  return replace(text, old->as_text(), with->as_text(), most != nullptr ? most->as_integer() : -1);
}

Value join_method(const std::string& text, const Arguments& arguments) {
  const Items items = arguments.only().iterate();
  for (const Value& item : items) item.as_text();
  return apply_filter("join", items, {.rendering = arguments.rendering, .positional = {text}});
}

// Only with fields that are `{}`.
Value format_method(const std::string& text, const Arguments& arguments) {
  const std::vector<std::string> pieces = split(text, "{}", -1, Ends::left);
  if (pieces.size() > arguments.positional.size() + 1) fault("format lacks an argument");
  std::string result;
  for (size_t i = 0; i < pieces.size(); ++i) {
    if (pieces[i].find_first_of("{}") != std::string::npos) unsupported("format with other fields than {}");
    result += (i > 0 ? to_text(arguments.positional[i - 1]) : "") + pieces[i];
  }
  return result;
}

const Methods<std::string> string_methods{
    {"capitalize", case_method<capitalize>},
    {"count",
     [](const std::string& text, const Arguments& arguments) -> Value {
       return std::ssize(split(text, arguments.only().as_text(), -1, Ends::left)) - 1;
     }},
    {"endswith", has_at_end<Ends::right>},
    {"find", find_method_of_text<Ends::left>},
    {"format", format_method},
    {"join", join_method},
    {"lower", case_method<lower>},
    {"lstrip", strip_method<Ends::left>},
    {"replace", replace_method},
    {"rfind", find_method_of_text<Ends::right>},
    {"rsplit", split_method<Ends::right>},
    {"rstrip", strip_method<Ends::right>},
    {"split", split_method<Ends::left>},
    {"splitlines",
     [](const std::string& text, const Arguments& arguments) {
       arguments.expect_none();
       return list_of(split_lines(text));
     }},
    {"startswith", has_at_end<Ends::left>},
    {"strip", strip_method<Ends::both>},
    {"title", case_method<title>},
    {"upper", case_method<upper>},
};

template <bool keys, bool values>
Value view_method(const Dict& dict, const Arguments& arguments) {
  arguments.expect_none();
  Items items;
  for (const auto& [key, value] : dict.entries) {
    items.push_back(keys && values ? Value({key, value}, SequenceKind::tuple) : keys ? key : value);
  }
  return {std::move(items), SequenceKind::view};
}

const Methods<Dict> dict_methods{
    {"get",
     [](const Dict& dict, const Arguments& arguments) -> Value {
       const auto [key, fallback] = arguments.bind({"key", "default"}, 1);
       const Value* found = dict.find(*key);
       return found != nullptr ? *found : fallback != nullptr ? *fallback : None{};
     }},
    {"items", view_method<true, true>},
    {"keys", view_method<true, false>},
    {"values", view_method<false, true>},
};

bool is_among(const std::string& name, std::string_view names) {
  return name.find(' ') == std::string::npos && names.find(' ' + name + ' ') != std::string_view::npos;
}

// Those that would change their object are left out, since the sandbox makes them undefined.
std::string_view other_attributes(const Value& object) {
  if (object.string() != nullptr) {
    return " casefold center encode expandtabs format_map index isalnum isalpha isascii isdecimal isdigit isidentifier"
           " islower isnumeric isprintable isspace istitle isupper ljust maketrans partition removeprefix removesuffix"
           " rindex rjust rpartition swapcase translate zfill ";
  }
  if (object.is<Dict>()) return " copy fromkeys ";
  if (object.is<Sequence>()) return " close copy count index isdisjoint mapping send start step stop throw ";
  if (object.is<Function>()) return " arguments caller catch_kwargs catch_varargs explicit_caller name ";
  return object.number() ? " as_integer_ratio bit_count bit_length conjugate denominator from_bytes fromhex hex imag"
                           " is_integer numerator real to_bytes "
                         : "";
}

}  // namespace

std::optional<Value> find_method(const Value& object, const std::string& name) {
  if (const auto found = string_methods.find(name); found != string_methods.end() && object.string() != nullptr) {
    return Value(
        Function([object, method = found->second](const Arguments& with) { return method(object.as_text(), with); }));
  }
  if (const auto found = dict_methods.find(name); found != dict_methods.end() && object.is<Dict>()) {
    return Value(Function(
        [object, method = found->second](const Arguments& with) { return method(*object.get<Dict>(), with); }));
  }
  if (object.is<Dict>() && is_among(name, " clear pop popitem setdefault update ")) return Undefined{name};
  if (is_among(name, other_attributes(object)))
    unsupported(fmt::format("the attribute {} of {}", name, object.describe()));
  return std::nullopt;
}

}  // namespace lockstep::jinja
