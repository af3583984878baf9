#include <nlohmann/json.hpp>

#include <algorithm>
#include <cctype>

#include "lockstep/core/config_schema.hpp"
#include "lockstep/core/text.hpp"

namespace lockstep {
namespace {

std::string show_value(const Json& value) {
  if (value.is_number()) return fmt::format("{:g}", value.get<double>());
  if (value == "|") return "`\"\\|\"`";  // It would end the table's cell.
  if (!value.is_array()) {
    const bool is_word =
        value.is_string() && std::isalpha(static_cast<unsigned char>(value.get<std::string>()[0])) != 0;
    return fmt::format("`{}`", is_word ? value.get<std::string>() : value.dump());
  }
  std::string list;
  for (const Json& element : value) list += (list.empty() ? "" : ", ") + show_value(element);
  return "[" + list + "]";
}

std::string describe_number(const Json& schema) {
  // Larger bounds only keep arithmetic from wrapping, and would be noise here.
  constexpr double largest_shown = 1e6;
  std::vector<std::string> bounds;
  for (const auto& [keyword, sign] : {std::pair("minimum", "≥"), std::pair("exclusiveMinimum", ">"),
                                      std::pair("maximum", "≤"), std::pair("exclusiveMaximum", "<")}) {
    if (schema.contains(keyword) && std::abs(schema[keyword].get<double>()) < largest_shown) {
      bounds.push_back(fmt::format("{} {}", sign, show_value(schema[keyword])));
    }
  }
  return schema["type"].get<std::string>() + (bounds.empty() ? "" : " " + join_words(bounds));
}

std::string describe_values(const Json& schema) {
  std::vector<std::string> kinds;
  if (schema.contains("anyOf")) {
    const Json* element = nullptr;  // A list's elements need not be described again as bare values.
    for (const Json& kind : schema["anyOf"]) {
      if (element == nullptr || kind != *element) kinds.push_back(describe_values(kind));
      if (kind.contains("items")) element = &kind["items"];
    }
  }
  for (const Json& choice : schema.value("enum", Json::array())) kinds.push_back(show_value(choice));
  if (!kinds.empty()) return join_words(kinds, "or");

  std::string type = schema["type"];
  if (type == "integer" || type == "number") return describe_number(schema);
  if (type == "string") return schema.value("title", "text");
  if (type != "array") return type;
  const std::string length = schema.contains("maxItems") ? " of " + show_value(schema["maxItems"]) : "";
  return fmt::format("list{} ({})", length, describe_values(schema["items"]));
}

bool is_required(const Json& section, const std::string& key) {
  const Json keys = section.value("required", Json::array());
  return std::find(keys.begin(), keys.end(), key) != keys.end() ||
         (section.contains("anyOf") && is_required(section["anyOf"][0], key));
}

/// The schema of the object, or of the list's objects, that `property` holds.
std::optional<Json> section_in(const Json& property) {
  Json section = property.value("items", property);
  if (section.value("type", "") != "object") return std::nullopt;
  section.erase("description");
  return section;
}

bool is_inherited(const Json& property) { return property.value("$comment", "") == "inherited"; }

bool inherits(const Json& property) {
  const Json keys = section_in(property).value_or(Json::object()).value("properties", Json::object());
  return std::any_of(keys.begin(), keys.end(), is_inherited);
}

struct Row {
  std::string condition;  ///< The choices under which the key exists.
  std::string key;
  Json schema;
  bool required = false;

  bool same_key(const Row& other) const {
    // A section that inherits differs from choice to choice, but only in the default of its `type`.
    const bool is_alike = schema == other.schema || (inherits(schema) && inherits(other.schema));
    return key == other.key && is_alike && required == other.required;
  }
};

// A key that every choice has gets one row, and not one for each.
void hoist_shared_rows(std::vector<std::vector<Row>>& variants, const std::string& condition, std::vector<Row>& rows) {
  if (variants.size() < 2) return;
  for (Row row : std::vector(variants.front())) {
    const auto is_same = [&](const Row& other) { return row.same_key(other); };
    const auto has_it = [&](const std::vector<Row>& variant) { return std::ranges::any_of(variant, is_same); };
    if (!std::ranges::all_of(variants, has_it)) continue;
    for (std::vector<Row>& variant : variants) std::erase_if(variant, is_same);
    row.condition = condition;
    rows.push_back(row);
  }
}

// Likewise for a family: neighbours that have most of their keys in common, such as llama and mistral.
void merge_families(std::vector<std::vector<Row>>& variants) {
  constexpr int64_t fewest_shared = 5;
  for (auto first = variants.begin(); first != variants.end(); ++first) {
    for (auto next = first + 1; next != variants.end(); ++next) {
      const auto twin_of = [&](const Row& row) {
        return std::ranges::find_if(*first, [&](const Row& other) { return row.same_key(other); });
      };
      const auto is_shared = [&](const Row& row) { return twin_of(row) != first->end(); };
      if (std::ranges::count_if(*next, is_shared) < std::max(fewest_shared, std::ssize(*next) / 2)) break;
      for (const Row& row : *next) {
        if (is_shared(row)) twin_of(row)->condition += " / " + row.condition;
      }
      std::erase_if(*next, is_shared);
    }
  }
}

std::vector<Row> rows_of(const Json& section, const std::string& condition) {
  std::vector<Row> rows;
  for (const auto& [key, property] : section["properties"].items()) {
    if (!property.contains("const")) rows.push_back({condition, key, property, is_required(section, key)});
  }
  std::vector<std::vector<Row>> variants;
  for (const Json& variant : section.value("allOf", Json::array())) {
    const std::string choice = show_value(variant["if"]["properties"].front()["const"]);
    variants.push_back(rows_of(variant["then"], condition.empty() ? choice : fmt::format("{}, {}", condition, choice)));
  }
  hoist_shared_rows(variants, condition, rows);
  merge_families(variants);
  for (const std::vector<Row>& variant : variants) rows.insert(rows.end(), variant.begin(), variant.end());
  return rows;
}

std::string table_of(const std::vector<Row>& rows, bool has_choices) {
  std::string table = has_choices ? "| for | key | values | default | |\n|---|---|---|---|---|\n"
                                  : "| key | values | default | |\n|---|---|---|---|\n";
  for (const Row& row : rows) {
    std::string fallback = row.required ? "required" : "";
    if (row.schema.contains("default")) fallback = show_value(row.schema["default"]);
    if (is_inherited(row.schema)) fallback = "the outer one";
    if (has_choices) table += fmt::format("| {} ", row.condition.empty() ? "all" : row.condition);
    table += fmt::format("| `{}` | {} | {} | {} |\n", row.key, describe_values(row.schema), fallback,
                         row.schema.value("description", section_in(row.schema) ? "see below" : ""));
  }
  return table;
}

class ReferenceWriter {
 public:
  void add_section(const std::string& name, const Json& section) {
    const auto twin = std::ranges::find(written_, section, &Written::section);
    if (twin != written_.end() && twin->name == name) return;
    text_ += name.empty() ? "\n## The top level\n\n" : fmt::format("\n## `{}`\n\n", name);
    if (twin != written_.end()) {
      text_ += fmt::format("The same keys as `{}`.\n", twin->name);
      return;
    }
    written_.push_back({name, section});
    const std::vector<Row> rows = rows_of(section, "");
    text_ += table_of(rows, section.contains("allOf"));
    for (const Row& row : rows) {
      const std::optional<Json> inner = section_in(row.schema);
      const std::string inner_name = (name.empty() ? "" : name + ".") + row.key;
      if (inner) add_section(inner_name + (row.schema.contains("items") ? "[]" : ""), *inner);
    }
  }

  const std::string& text() const { return text_; }

 private:
  struct Written {
    std::string name;
    Json section;
  };

  std::vector<Written> written_;
  std::string text_;
};

}  // namespace

std::string reference_tables(const Json& schema) {
  ReferenceWriter writer;
  writer.add_section("", schema);
  return writer.text();
}

}  // namespace lockstep
