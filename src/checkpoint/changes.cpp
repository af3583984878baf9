#include "checkpoint/changes.hpp"

#include <nlohmann/json.hpp>

#include <algorithm>
#include <array>

#include "lockstep/core/hash.hpp"
#include "lockstep/core/hub.hpp"
#include "lockstep/core/json.hpp"

namespace lockstep {
namespace {

/// These make a run what it is.
constexpr std::array fixed_keys{"seed", "data", "model", "loss", "optimizer.type", "train.global_batch"};

bool is_within(const std::string& key, const std::string& parent) {
  return key == parent || key.starts_with(parent + ".") || key.starts_with(parent + "[");
}

bool is_location(const std::string& key, const Json& value) {
  // A resolved config holds every path as an absolute one.
  return value.is_string() && value.get<std::string>().starts_with('/') &&
         (key == "run_dir" || key == "model.path" || is_within(key, "data"));
}

bool is_reproducible(const Json& config) { return config.value(Json::json_pointer("/train/reproducible"), false); }

std::string show(const Json& value) {
  constexpr size_t longest = 200;
  const std::string text = value.is_null() ? "not set" : value.dump(-1, ' ', /*ensure_ascii=*/true);
  return text.size() <= longest ? text : text.substr(0, longest) + "...";
}

void compare(const std::string& key, const Json& before, const Json& after, std::vector<Change>& changes);

void compare_objects(const std::string& key, const Json& before, const Json& after, std::vector<Change>& changes) {
  const std::string prefix = key.empty() ? "" : key + ".";
  for (const auto& item : before.items()) {
    compare(prefix + item.key(), item.value(), after.contains(item.key()) ? after.at(item.key()) : Json(), changes);
  }
  for (const auto& item : after.items()) {
    if (!before.contains(item.key())) compare(prefix + item.key(), Json(), item.value(), changes);
  }
}

void compare_lists(const std::string& key, const Json& before, const Json& after, std::vector<Change>& changes) {
  for (size_t i = 0; i < std::max(before.size(), after.size()); ++i) {
    compare(fmt::format("{}[{}]", key, i), i < before.size() ? before[i] : Json(), i < after.size() ? after[i] : Json(),
            changes);
  }
}

void compare(const std::string& key, const Json& before, const Json& after, std::vector<Change>& changes) {
  if (before.is_object() && after.is_object()) {
    compare_objects(key, before, after, changes);
  } else if (before.is_array() && after.is_array()) {
    compare_lists(key, before, after, changes);
  } else if (before != after && !(is_location(key, before) && is_location(key, after))) {
    changes.push_back({.key = key, .before = show(before), .after = show(after)});
  }
}

}  // namespace

bool Change::lies_under(const std::string& parent) const { return is_within(key, parent); }

std::vector<Change> changes_between(const RunIdentity& saved, const RunIdentity& now) {
  const Json before = parse_json(saved.config, "the saved config", ExitCode::storage);
  const Json after = parse_json(now.config, "the resolved config", ExitCode::bug);
  std::vector<Change> changes;
  compare("", before, after, changes);

  // A data set that was added or removed has been listed with the config.
  for (const auto& [key, hash] : saved.fingerprints) {
    const auto current = now.fingerprints.find(key);
    if (current == now.fingerprints.end() || current->second == hash) continue;
    changes.push_back(
        {.key = key, .before = "content " + to_hex(hash), .after = "other content " + to_hex(current->second)});
  }

  const bool bit_exact = is_reproducible(before) && is_reproducible(after);
  for (Change& change : changes) {
    const bool fixed = std::ranges::any_of(fixed_keys, [&](const char* key) { return change.lies_under(key); });
    // A run that a corrupt image stopped is told to skip such images, which changes none of its steps so far.
    // One of edition 1 is told the encoding that it guessed. The data's fingerprint shows that it is the same.
    const bool names_encoding = fixed && change.key.ends_with(".encoding") && change.before == show(Json());
    // These change only the order of sums.
    const bool shapes_passes =
        change.key == "train.micro_batch" || (change.lies_under("data") && change.key.ends_with(".packing"));
    // The base model's name follows `init_from` when that moves, and only exports read it.
    change.allowed = change.key == "data.on_corrupt" || names_encoding ||
                     change.key == "model.lora.base_model_name_or_path" || (shapes_passes ? !bit_exact : !fixed);
  }
  return changes;
}

std::optional<std::filesystem::path> init_from_in(const std::string& config) {
  const Json parsed = parse_json(config, "the saved config", ExitCode::storage);
  const Json::json_pointer key("/model/init_from");
  if (!parsed.contains(key) || !parsed.at(key).is_string()) return std::nullopt;
  const Json commit = parsed.at("model").value("revision", Json());
  const auto name = parsed.at(key).get<std::string>();
  return commit.is_string() ? hub::snapshot_folder(name, commit.get<std::string>()) : std::filesystem::path(name);
}

}  // namespace lockstep
