#include "lockstep/setup/agreement.hpp"

#include <nlohmann/json.hpp>

#include "lockstep/core/hash.hpp"
#include "lockstep/core/json.hpp"
#include "lockstep/core/text.hpp"

namespace lockstep {
namespace {

using Settings = std::map<std::string, std::string>;

// A resolved config's paths are absolute, and nothing else in it starts so.
bool holds_paths(const Json& value) {
  if (value.is_array()) return !value.empty() && holds_paths(value.front());
  return value.is_string() && value.get<std::string>().starts_with('/');
}

// Every value but the paths, under its full dotted key.
void flatten(const Json& value, const std::string& key, Settings& settings) {
  if (value.is_object()) {
    for (const auto& entry : value.items())
      flatten(entry.value(), key.empty() ? entry.key() : key + "." + entry.key(), settings);
  } else if (value.is_array() && !value.empty() && value.front().is_object()) {
    for (size_t i = 0; i < value.size(); ++i) flatten(value[i], fmt::format("{}[{}]", key, i), settings);
  } else if (!holds_paths(value)) {
    settings[key] = value.dump();
  }
}

Settings settings_of(const std::string& config) {
  Settings settings;
  flatten(Json::parse(config), "", settings);
  return settings;
}

std::string value_of(const Settings& settings, const std::string& key) {
  return settings.contains(key) ? settings.at(key) : "not set";
}

std::string name_rank(const World& world, size_t rank) {
  return fmt::format("rank {} ({})", rank, world.members()[rank].host);
}

}  // namespace

void require_same_config(World& world, const std::string& config) {
  const std::vector<std::string> configs = world.all_gather(config, "the comparison of configs");
  const Settings leader = settings_of(configs.front());
  for (size_t rank = 1; rank < configs.size(); ++rank) {
    if (configs[rank] == configs.front()) continue;
    const Settings theirs = settings_of(configs[rank]);
    Settings either = leader;
    either.insert(theirs.begin(), theirs.end());
    std::string differences;
    for (const auto& [key, ignored] : either) {
      if (value_of(theirs, key) == value_of(leader, key)) continue;
      differences += fmt::format("\n  {} is {} there, but {} on rank 0.", quote(key), value_of(theirs, key),
                                 value_of(leader, key));
    }
    if (differences.empty()) continue;
    throw SharedError(ExitCode::bad_input,
                      fmt::format("{} has another config than rank 0:{}\n  Give every rank the same file and flags.",
                                  name_rank(world, rank), differences));
  }
}

void require_same_data(World& world, const std::map<std::string, uint64_t>& fingerprints) {
  for (const auto& [key, fingerprint] : fingerprints) {
    const std::vector<std::string> hashes = world.all_gather(to_hex(fingerprint), "the comparison of data");
    for (size_t rank = 1; rank < hashes.size(); ++rank) {
      if (hashes[rank] == hashes.front()) continue;
      throw SharedError(ExitCode::bad_input,
                        fmt::format("{} has other data than rank 0 for {}\n"
                                    "  Every rank needs the whole data set: lockstep splits each batch itself.",
                                    name_rank(world, rank), quote(key)));
    }
  }
}

}  // namespace lockstep
