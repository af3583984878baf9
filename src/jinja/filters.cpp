#include <algorithm>
#include <charconv>
#include <map>

#include "jinja/builtins.hpp"
#include "jinja/operators.hpp"
#include "jinja/printing.hpp"
#include "jinja/strings.hpp"

namespace lockstep::jinja {
namespace {

// Jinja's text filters take any value as its text.
std::string plain_text(const Value& value) { return value.string() != nullptr ? value.as_text() : to_text(value); }

// The argument `attribute` of a filter, which may be a path such as "function.name" or "parts.0".
Value follow_path(Value value, const Value* path) {
  if (!is_given(path)) return value;
  if (path->string() == nullptr) return item_of(value, *path);
  for (const std::string& step : split(*path->string(), ".", -1, Ends::left)) {
    int64_t index = 0;
    const bool is_index = step.find_first_not_of("0123456789") == std::string::npos &&
                          std::from_chars(step.data(), step.data() + step.size(), index).ec == std::errc();
    value = item_of(value, is_index ? Value(index) : Value(step));
  }
  return value;
}

Value sort_key(const Value& value, const Value* case_sensitive) {
  return value.string() != nullptr && !is_set(case_sensitive) ? lower(*value.string()) : value;
}

// The arguments that `select` and `map` pass on.
Arguments after_first(size_t count, const Arguments& arguments) {
  if (arguments.positional.size() < count) fault("a filter lacks an argument");
  return {.rendering = arguments.rendering,
          .positional = {arguments.positional.begin() + static_cast<ptrdiff_t>(count), arguments.positional.end()},
          .named = arguments.named};
}

template <bool keeps, bool by_attribute>
Value select_filter(const Value& value, const Arguments& arguments) {
  const Arguments test = after_first(by_attribute ? 1 : 0, arguments);
  Items kept;
  for (Value& item : value.is_true() ? value.iterate() : Items()) {
    const Value tested = by_attribute ? follow_path(item, &arguments.positional.front()) : item;
    const bool passes = test.positional.empty()
                            ? tested.is_true()
                            : apply_test(test.positional.front().as_text(), tested, after_first(1, test));
    if (passes == keeps) kept.push_back(std::move(item));
  }
  return {std::move(kept), SequenceKind::generator};
}

Value map_filter(const Value& value, const Arguments& arguments) {
  Items items = value.is_true() ? value.iterate() : Items();
  for (Value& item : items) {
    if (!arguments.positional.empty()) {
      item = apply_filter(arguments.positional.front().as_text(), item, after_first(1, arguments));
      continue;
    }
    const auto [path, fallback] = arguments.bind({"attribute", "default"}, 1);
    item = follow_path(item, path);
    if (item.is<Undefined>() && is_given(fallback)) item = *fallback;
  }
  return {std::move(items), SequenceKind::generator};
}

Value join_filter(const Value& value, const Arguments& arguments) {
  const auto [separator, path] = arguments.bind({"d", "attribute"});
  const std::string between = separator != nullptr ? to_text(*separator) : "";
  std::string text;
  bool is_first = true;
  for (const Value& item : value.iterate()) {
    text += (std::exchange(is_first, false) ? "" : between) + to_text(follow_path(item, path));
    check_size(text.size());
  }
  return text;
}

// Each entry is a key and its item.
Items sorted_by_key(Entries entries, bool reversed) {
  std::ranges::stable_sort(
      entries, [&](const Value& left, const Value& right) { return reversed ? right < left : left < right; },
      &Entries::value_type::first);
  Items items;
  for (auto& [key, item] : entries) items.push_back(std::move(item));
  return items;
}

Value sort_filter(const Value& value, const Arguments& arguments) {
  const auto [reversed, case_sensitive, path] = arguments.bind({"reverse", "case_sensitive", "attribute"});
  if (path != nullptr && to_text(*path).find(',') != std::string::npos) unsupported("sorting by several attributes");
  Entries entries;
  for (const Value& item : value.iterate())
    entries.emplace_back(sort_key(follow_path(item, path), case_sensitive), item);
  return sorted_by_key(std::move(entries), is_set(reversed));
}

Items pairs_of(const Value& dict, const Arguments& arguments) {
  if (!dict.is<Dict>()) fault("it needs a dict, but has {}", dict.describe());
  return (*find_method(dict, "items")->get<Function>())({.rendering = arguments.rendering}).iterate();
}

Value dictsort_filter(const Value& value, const Arguments& arguments) {
  const auto [case_sensitive] = arguments.bind({"case_sensitive"});
  Entries entries;
  for (const Value& pair : pairs_of(value, arguments)) {
    entries.emplace_back(sort_key(item_of(pair, int64_t{0}), case_sensitive), pair);
  }
  return sorted_by_key(std::move(entries), false);
}

Value unique_filter(const Value& value, const Arguments& arguments) {
  const auto [case_sensitive, path] = arguments.bind({"case_sensitive", "attribute"});
  Dict seen;
  Items kept;
  for (const Value& item : value.iterate()) {
    const Value key = sort_key(follow_path(item, path), case_sensitive);
    if (seen.find(key) != nullptr) continue;
    arguments.rendering.count_repeat();
    seen.entries.emplace_back(key, None{});
    kept.push_back(item);
  }
  return {std::move(kept), SequenceKind::generator};
}

std::string indentation(const Value& width) {
  return width.string() != nullptr ? width.as_text() : to_text(calculate("*", " ", width));
}

Value indent_filter(const Value& value, const Arguments& arguments) {
  const auto [width, first, blank] = arguments.bind({"width", "first", "blank"});
  const std::string margin = width != nullptr ? indentation(*width) : "    ";
  const std::vector<std::string> lines = split_lines(value.as_text() + '\n');
  std::string text = (is_set(first) ? margin : "") + lines.front();
  for (const std::string& line : std::span(lines).subspan(1)) {
    text += '\n' + (line.empty() && !is_set(blank) ? "" : margin) + line;
    check_size(text.size());
  }
  return text;
}

// transformers' own, which unlike Jinja's does not escape HTML.
Value tojson_filter(const Value& value, const Arguments& arguments) {
  const auto [ascii, indent, separators, sorts] = arguments.bind({"ensure_ascii", "indent", "separators", "sort_keys"});
  JsonStyle style{.ensure_ascii = is_set(ascii), .sort_keys = is_set(sorts)};
  if (is_given(indent)) {
    style.indent = indentation(*indent);
    style.item_separator = ",";
  }
  if (is_given(separators)) {
    const Items pair = separators->iterate();
    if (pair.size() != 2) fault("tojson needs two separators");
    style.item_separator = pair[0].as_text();
    style.key_separator = pair[1].as_text();
  }
  return to_json(value, style);
}

Value trim_filter(const Value& value, const Arguments& arguments) {
  const std::optional<std::string_view> characters = optional_text(arguments.bind({"chars"}).front());
  std::string text(strip(characters ? plain_text(value) : to_text(value), Ends::both, characters));
  return value.is<Markup>() ? Value(Markup{std::move(text)}) : Value(std::move(text));
}

Value replace_filter(const Value& value, const Arguments& arguments) {
  const auto [old, with, most] = arguments.bind({"old", "new", "count"}, 2);
  return replace(to_text(value), to_text(*old), to_text(*with), is_given(most) ? most->as_integer() : -1);
}

Value default_filter(const Value& value, const Arguments& arguments) {
  const auto [fallback, if_false] = arguments.bind({"default_value", "boolean"});
  if (is_set(if_false) ? value.is_true() : !value.is<Undefined>()) return value;
  return fallback != nullptr ? *fallback : "";
}

Value items_filter(const Value& value, const Arguments& arguments) {
  arguments.expect_none();
  return {value.is<Undefined>() ? Items() : pairs_of(value, arguments), SequenceKind::generator};
}

const std::map<std::string_view, Value (*)(const Value&, const Arguments&)> filters_with_arguments{
    {"d", default_filter},
    {"default", default_filter},
    {"dictsort", dictsort_filter},
    {"indent", indent_filter},
    {"items", items_filter},
    {"join", join_filter},
    {"map", map_filter},
    {"reject", select_filter<false, false>},
    {"rejectattr", select_filter<false, true>},
    {"replace", replace_filter},
    {"select", select_filter<true, false>},
    {"selectattr", select_filter<true, true>},
    {"sort", sort_filter},
    {"tojson", tojson_filter},
    {"trim", trim_filter},
    {"unique", unique_filter},
};

template <Ends end>
Value end_filter(const Value& value) {
  const Items items = value.iterate();
  return items.empty() ? Undefined{"item"} : end == Ends::left ? items.front() : items.back();
}

template <bool largest>
Value extreme_filter(const Value& value) {
  const Items items = value.iterate();
  const auto found = std::ranges::min_element(items, [](const Value& left, const Value& right) {
    return sort_key(largest ? right : left, nullptr) < sort_key(largest ? left : right, nullptr);
  });
  return found != items.end() ? *found : Undefined{"item"};
}

// Of a string, only if it is plain digits: Python reads many other forms.
Value int_filter(const Value& value) {
  if (value.integer()) return *value.integer();
  const std::string text = to_text(value);
  int64_t number = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
  if (error != std::errc() || end != text.data() + text.size()) unsupported("this use of the filter int");
  return number;
}

Value reverse_filter(const Value& value) {
  if (value.string() != nullptr) return slice_of(value, None{}, None{}, int64_t{-1});
  Items items = value.iterate();
  std::ranges::reverse(items);
  // Python cannot reverse a generator, so Jinja makes a list of it.
  const bool was_generator = value.is<Sequence>() && value.get<Sequence>()->kind == SequenceKind::generator;
  return {std::move(items), was_generator ? SequenceKind::list : SequenceKind::generator};
}

Value escape_filter(const Value& value) { return value.is<Markup>() ? value : Markup{escape_html(to_text(value))}; }

const std::map<std::string_view, Value (*)(const Value&)> plain_filters{
    {"capitalize", [](const Value& x) -> Value { return capitalize(plain_text(x)); }},
    {"count", [](const Value& x) -> Value { return x.length(); }},
    {"e", escape_filter},
    {"escape", escape_filter},
    {"first", end_filter<Ends::left>},
    {"int", int_filter},
    {"last", end_filter<Ends::right>},
    {"length", [](const Value& x) -> Value { return x.length(); }},
    {"list", [](const Value& x) -> Value { return x.iterate(); }},
    {"lower", [](const Value& x) -> Value { return lower(plain_text(x)); }},
    {"max", extreme_filter<true>},
    {"min", extreme_filter<false>},
    {"reverse", reverse_filter},
    {"safe", [](const Value& x) -> Value { return Markup{to_text(x)}; }},
    {"string", [](const Value& x) -> Value { return x.is<Markup>() ? x : to_text(x); }},
    {"upper", [](const Value& x) -> Value { return upper(plain_text(x)); }},
};

}  // namespace

Value apply_filter(const std::string& name, const Value& value, const Arguments& arguments) {
  if (const auto filter = filters_with_arguments.find(name); filter != filters_with_arguments.end()) {
    return filter->second(value, arguments);
  }
  const auto filter = plain_filters.find(name);
  if (filter == plain_filters.end()) unsupported("the filter " + name);
  arguments.expect_none();
  return filter->second(value);
}

}  // namespace lockstep::jinja
