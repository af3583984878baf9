#pragma once

// What presets share in reading the config.json of pretrained weights.

#include <nlohmann/json.hpp>

#include "model/front_ends.hpp"

namespace lockstep {

/// The config that came with `model.init_from`, which gives a preset's defaults. Once that folder is gone, it is what
/// the run folder recorded.
class PretrainedConfig {
 public:
  struct Family {
    std::string_view type;
    std::string_view title;          ///< For messages.
    std::vector<std::string> sizes;  ///< The keys that a config must give if `init_from` does not.
    std::string witness;             ///< One of them that no tensor's shape shows.
    /// What a config.json says, under the preset's keys. Empty for another kind of model.
    Json (*keys_of)(const Json& config);
  };

  /// Rejects `init_from` if it has no such config, unless the model gives its own sizes.
  PretrainedConfig(const Section& model, const ModelContext& context, const Family& family);

  std::optional<int64_t> integer(const char* key) const;
  std::optional<double> number(const char* key) const;
  std::optional<bool> flag(const char* key) const;
  std::optional<std::string> text(const char* key) const;

 private:
  Json value(const char* key) const { return values_.contains(key) ? values_.at(key) : Json(); }

  Json values_ = Json::object();
};

/// The `model` section of the run that exported `config`. Empty if another program wrote it.
Json exported_section(const Json& config);

/// Refuses the config of another type of model. A list of layers may spell any preset out.
void require_model_type(const Json& config, const std::string& type);

[[noreturn]] void refuse_pretrained_key(const std::string& key, const Json& value);

/// The remark that the user chose `ours`, though the weights were trained with `theirs`.
std::string overridden(const std::string& key, const Json& ours, const Json& theirs);

}  // namespace lockstep
