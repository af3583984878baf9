#include "lockstep/core/config_schema.hpp"

#include <nlohmann/json.hpp>

#include <algorithm>

namespace lockstep {
namespace {

/// With a space, so that it is no hub name, which reading the config would look up and might fetch.
constexpr const char* any_text = "some text";

/// One section of a trial config.
struct Trial {
  Json document = Json::object();
  Json::json_pointer place{""};
  Json::json_pointer declaration{""};

  const Json& section() const { return document.at(place); }

  Trial with(const std::string& key, const Json& value) const {
    Trial changed = *this;
    changed.document[place][key] = value;
    return changed;
  }

  Trial into_object(const std::string& key) const {
    return {with(key, Json::object()).document, place / key, declaration / "properties" / key};
  }

  Trial into_list(const std::string& key) const {
    return {with(key, Json::array({Json::object()})).document, place / key / 0,
            declaration / "properties" / key / "items" / 0};
  }
};

Json kinds_of(const Json& declared) {
  if (declared.contains("anyOf")) return declared["anyOf"];
  Json kind = declared;
  for (const char* keyword : {"description", "default", "required", "unless", "selects"}) kind.erase(keyword);
  return Json::array({kind});
}

// A key may be read as a number in one trial and as a word in another, and its default may follow another key.
void merge(Json& known, const Json& seen) {
  if (seen.empty()) return;
  if (known.empty()) {
    known = seen;
    known["required"] = false;  // It is read only at times.
    return;
  }
  const Json known_kinds = kinds_of(known);
  Json kinds = known_kinds;
  for (const Json& kind : kinds_of(seen)) {
    if (std::find(kinds.begin(), kinds.end(), kind) == kinds.end()) kinds.push_back(kind);
  }
  if (kinds == known_kinds) {
    if (seen.contains("default") && known.value("default", Json()) != seen["default"]) known.erase("default");
    return;
  }
  Json merged{{"anyOf", kinds}};
  for (const char* keyword : {"description", "default", "required"}) {
    if (known.contains(keyword)) merged[keyword] = known[keyword];
  }
  known = merged;
}

class Explorer {
 public:
  explicit Explorer(const std::function<void(const Config&)>& read) : read_(read) {}

  Json schema_of(const Trial& trial) const {
    const Json keys = declared_keys(trial);
    for (const auto& [key, declared] : keys.items()) {
      if (declared.value("selects", false) && !trial.section().contains(key)) return choose_by(trial, key, declared);
    }
    return object_schema(trial, all_keys(trial, keys));
  }

 private:
  Json declared_keys(const Trial& trial) const {
    const Config config = Config::parse(trial.document.dump(), "config.json");
    try {
      read_(config);
    } catch (const Error& error) {
      if (error.code() != ExitCode::bad_input) throw;
    }
    return config.declarations().value(trial.declaration / "properties", Json::object());
  }

  /// Some keys are read only when they are there, or when they or another key have a certain value.
  Json all_keys(const Trial& trial, const Json& first_seen) const {
    Json keys = first_seen;
    for (const auto& [key, declared] : first_seen.items()) {
      if (trial.section().contains(key) || is_nested(declared)) continue;
      Json values = declared.value("enum", Json::array());
      values.insert(values.end(), {2, any_text});
      for (const Json& value : values) {
        const Json seen = declared_keys(trial.with(key, value));
        for (const auto& [other, other_declared] : seen.items()) {
          Json& known = keys[other];
          if (is_nested(known)) continue;
          const bool is_waived = other != key && !known.is_null() && known.value("required", false) &&
                                 !other_declared.value("required", false);
          merge(known, other_declared);
          if (is_waived) known["unless"] = key;
        }
      }
    }
    return keys;
  }

  static bool is_nested(const Json& declared) {
    return declared.contains("type") && (declared["type"] == "object" || declared["type"] == "array");
  }

  /// A condition for each path with which the selector is not known to have its usual default.
  Json keys_that_change_default(const Trial& trial, const std::string& selector) const {
    const Json::json_pointer fallback = Json::json_pointer() / selector / "default";
    const Json keys = declared_keys(trial);
    Json conditions = Json::array();
    for (const auto& [key, declared] : keys.items()) {
      if (declared.value("title", "") != "path") continue;
      if (declared_keys(trial.with(key, any_text)).value(fallback, Json()) != keys.at(fallback)) {
        conditions.push_back({{"required", {key}}});
      }
    }
    return conditions;
  }

  Json choose_by(const Trial& trial, const std::string& selector, const Json& declared) const {
    Json schema{{"type", "object"}, {"properties", {{selector, keywords_of(declared)}}}};
    if (declared.value("required", false)) schema["required"] = {selector};
    for (const Json& choice : declared["enum"]) {
      Json condition{{"properties", {{selector, {{"const", choice}}}}}};
      if (declared.value("default", Json()) != choice) {
        condition["required"] = {selector};
      } else if (const Json others = keys_that_change_default(trial, selector); !others.empty()) {
        condition["anyOf"] = Json::array({{{"required", {selector}}}, {{"not", {{"anyOf", others}}}}});
      }
      schema["allOf"].push_back({{"if", condition}, {"then", schema_of(trial.with(selector, choice))}});
    }
    return schema;
  }

  Json object_schema(const Trial& trial, const Json& keys) const {
    Json schema{{"type", "object"}, {"properties", Json::object()}, {"additionalProperties", false}};
    for (const auto& [key, declared] : keys.items()) {
      if (declared.empty()) continue;
      Json property = keywords_of(declared);
      if (trial.section().contains(key)) {
        property = {{"const", trial.section()[key]}};
      } else if (property.value("type", "") == "object") {
        property.update(schema_of(trial.into_object(key)));
      } else if (property.value("type", "") == "array") {
        property["items"] = schema_of(trial.into_list(key));
      }
      schema["properties"][key] = property;
      if (declared.contains("unless")) {
        schema["anyOf"][0]["required"].push_back(key);
        schema["anyOf"][1]["required"] = Json::array({declared["unless"]});
      } else if (declared.value("required", false)) {
        schema["required"].push_back(key);
      }
    }
    return schema;
  }

  static Json keywords_of(Json declared) {
    for (const char* own : {"required", "unless", "selects", "properties"}) declared.erase(own);
    return declared;
  }

  const std::function<void(const Config&)>& read_;
};

}  // namespace

Json discover_schema(const std::function<void(const Config&)>& read) {
  Json schema{{"$schema", "http://json-schema.org/draft-07/schema#"}, {"allowComments", true}};
  schema.update(Explorer(read).schema_of({}));
  return schema;
}

}  // namespace lockstep
