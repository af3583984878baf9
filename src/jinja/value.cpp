#include "jinja/value.hpp"

#include <nlohmann/json.hpp>

#include <algorithm>
#include <array>
#include <limits>

#include "jinja/strings.hpp"
#include "lockstep/core/text.hpp"

namespace lockstep::jinja {
namespace {

constexpr size_t most_bytes = size_t{1} << 28U;
constexpr int deepest_value = 100;

void check_hashable(const Value& key) {
  if (key.string() == nullptr && !key.number() && !key.is<None>() && !key.is<Undefined>()) {
    unsupported(key.describe() + " as a key");
  }
}

bool same_sequences(const Sequence& left, const Sequence& right) {
  if (left.kind != right.kind) return false;
  if (!left.has_indices()) unsupported("comparing generators or views");
  return left.items == right.items;
}

bool same_dicts(const Dict& left, const Dict& right) {
  return left.entries.size() == right.entries.size() && std::ranges::all_of(left.entries, [&](const auto& entry) {
           const Value* other = right.find(entry.first);
           return other != nullptr && *other == entry.second;
         });
}

}  // namespace

void unsupported(std::string_view what) { fault("lockstep's Jinja does not support {}", what); }

void check_size(size_t bytes) {
  if (bytes > most_bytes) fault("it makes a text or a list of more than {}", format_bytes(most_bytes));
}

void Bulk::add(const Value& member) {
  if (member.is<Function>() || member.is<Loop*>()) unsupported("storing " + member.describe());
  Bulk inner{.bytes = member.string() != nullptr ? member.string()->size() : 0};
  if (const auto* sequence = member.get<Sequence>()) inner = sequence->bulk;
  if (const auto* dict = member.get<Dict>()) inner = dict->bulk;
  bytes += sizeof(Value) + inner.bytes;
  depth = std::max(depth, inner.depth + 1);
  check_size(bytes);
  if (depth > deepest_value) fault("it nests lists or dicts more than {} deep", deepest_value);
}

Value::Value(Items items, SequenceKind kind) {
  Sequence sequence{.items = std::move(items), .kind = kind};
  for (const Value& item : sequence.items) sequence.bulk.add(item);
  held_ = std::make_shared<const Sequence>(std::move(sequence));
}

Value::Value(Entries entries) {
  Dict dict;
  for (auto& [key, value] : entries) {
    check_hashable(key);
    dict.bulk.add(key);
    dict.bulk.add(value);
    const auto known = std::ranges::find(dict.entries, key, &Entries::value_type::first);
    if (known != dict.entries.end()) {
      known->second = std::move(value);
    } else {
      dict.entries.emplace_back(std::move(key), std::move(value));
    }
  }
  held_ = std::make_shared<const Dict>(std::move(dict));
}

Value Value::from_json(const Json& json) {
  if (json.is_string()) return json.get<std::string>();
  if (json.is_boolean()) return json.get<bool>();
  if (json.is_number_float()) return json.get<double>();
  if (json.is_number_unsigned() && json.get<uint64_t>() > std::numeric_limits<int64_t>::max()) {
    unsupported("integers of more than 63 bits");
  }
  if (json.is_number()) return json.get<int64_t>();
  if (json.is_array()) {
    Items items;
    for (const Json& item : json) items.push_back(from_json(item));
    return items;
  }
  if (!json.is_object()) return None{};
  Entries entries;
  for (const auto& entry : json.items()) entries.emplace_back(entry.key(), from_json(entry.value()));
  return Value(std::move(entries));
}

std::optional<int64_t> Value::integer() const {
  if (is<bool>()) return *get<bool>() ? 1 : 0;
  return is<int64_t>() ? std::optional(*get<int64_t>()) : std::nullopt;
}

std::optional<double> Value::number() const {
  if (is<double>()) return *get<double>();
  return integer() ? std::optional(static_cast<double>(*integer())) : std::nullopt;
}

const std::string& Value::as_text() const {
  if (is<Markup>()) unsupported("this use of a string that was marked safe");
  if (!is<std::string>()) fault("it needs a string, but has {}", describe());
  return *get<std::string>();
}

int64_t Value::as_integer() const {
  if (!integer()) fault("it needs an integer, but has {}", describe());
  return *integer();
}

bool Value::is_true() const {
  if (is<Undefined>() || is<None>()) return false;
  if (number()) return *number() != 0;
  if (string() != nullptr) return !string()->empty();
  if (const auto* sequence = get<Sequence>()) {
    return sequence->kind == SequenceKind::generator || !sequence->items.empty();
  }
  if (is<Loop*>()) unsupported("testing loop itself");
  return !is<Dict>() || !get<Dict>()->entries.empty();
}

int64_t Value::length() const {
  if (is<Undefined>()) return 0;
  if (string() != nullptr) return count_characters(*string());
  if (is<Dict>()) return std::ssize(get<Dict>()->entries);
  const auto* sequence = get<Sequence>();
  if (sequence == nullptr || sequence->kind == SequenceKind::generator) fault("{} has no length", describe());
  return std::ssize(sequence->items);
}

Items Value::iterate() const {
  Items items;
  if (const auto* sequence = get<Sequence>()) {
    if (sequence->kind == SequenceKind::generator && std::exchange(sequence->is_spent, true)) {
      unsupported("reading a generator twice");
    }
    items = sequence->items;
  } else if (const auto* dict = get<Dict>()) {
    for (const auto& [key, value] : dict->entries) items.push_back(key);
  } else if (string() != nullptr) {
    check_size(as_text().size() * sizeof(Value));
    for (const std::string_view character : characters_of(as_text())) items.emplace_back(std::string(character));
  } else if (!is<Undefined>()) {
    fault("it cannot loop over {}", describe());
  }
  return items;
}

std::string Value::describe() const {
  if (const auto* undefined = get<Undefined>()) return "the undefined " + quote(undefined->name);
  if (const auto* sequence = get<Sequence>()) {
    constexpr std::array kinds{"a list", "a tuple", "a range", "a view of a dict", "a generator"};
    return kinds.at(static_cast<size_t>(sequence->kind));
  }
  if (is<None>()) return "none";
  if (is<bool>()) return "a boolean";
  if (number()) return "a number";
  if (string() != nullptr) return "a string";
  if (is<Dict>()) return "a dict";
  if (is<Function>()) return "a function";
  return is<Loop*>() ? "the variable loop" : "a namespace";
}

const Value* Dict::find(const Value& key) const {
  check_hashable(key);
  const auto found = std::ranges::find(entries, key, &Entries::value_type::first);
  return found != entries.end() ? &found->second : nullptr;
}

const Value* Namespace::find(std::string_view name) const {
  const auto found = std::ranges::find(attributes, name, &NamedValues::value_type::first);
  return found != attributes.end() ? &found->second : nullptr;
}

void Namespace::set(std::string_view name, Value value) {
  const auto found = std::ranges::find(attributes, name, &NamedValues::value_type::first);
  if (found != attributes.end()) {
    found->second = std::move(value);
  } else {
    attributes.emplace_back(name, std::move(value));
  }
}

bool operator==(const Value& left, const Value& right) {
  if (left.string() != nullptr && right.string() != nullptr) return *left.string() == *right.string();
  if (left.integer() && right.integer()) return left.integer() == right.integer();
  if (left.number() && right.number()) return left.number() == right.number();
  if (left.is<Sequence>() && right.is<Sequence>()) return same_sequences(*left.get<Sequence>(), *right.get<Sequence>());
  if (left.is<Dict>() && right.is<Dict>()) return same_dicts(*left.get<Dict>(), *right.get<Dict>());
  if (left.is<Namespace*>() && right.is<Namespace*>()) return *left.get<Namespace*>() == *right.get<Namespace*>();
  if ((left.is<Function>() && right.is<Function>()) || (left.is<Loop*>() && right.is<Loop*>())) {
    unsupported("comparing " + left.describe());
  }
  return (left.is<None>() && right.is<None>()) || (left.is<Undefined>() && right.is<Undefined>());
}

bool operator<(const Value& left, const Value& right) {
  // UTF-8's bytes are in the order of its characters.
  if (left.string() != nullptr && right.string() != nullptr) return *left.string() < *right.string();
  if (left.integer() && right.integer()) return left.integer() < right.integer();
  if (left.number() && right.number()) return left.number() < right.number();
  fault("it cannot order {} and {}", left.describe(), right.describe());
}

}  // namespace lockstep::jinja
