#include "lockstep/checkpoint/peft_folder.hpp"

#include <nlohmann/json.hpp>

#include <string_view>

#include "lockstep/core/files.hpp"
#include "lockstep/core/hub.hpp"
#include "lockstep/core/text.hpp"

namespace lockstep {
namespace {

namespace fs = std::filesystem;

constexpr size_t max_adapter_config_bytes = 16 << 20;
constexpr std::string_view peft_prefix = "base_model.model.";

}  // namespace

std::optional<PeftFolder> PeftFolder::find(const fs::path& source) {
  const fs::path folder = source.filename() == weights_name ? source.parent_path() : source;
  return is_listed(folder / config_name) ? std::optional(PeftFolder(folder)) : std::nullopt;
}

std::string PeftFolder::name_in_file(const std::string& name) { return std::string(peft_prefix) + name; }

std::string PeftFolder::name_in_model(std::string name) {
  if (name.starts_with(peft_prefix)) name.erase(0, peft_prefix.size());
  constexpr std::string_view wrapper = ".base_layer";
  if (const size_t place = name.find(wrapper); place != std::string::npos) name.erase(place, wrapper.size());
  return name;
}

std::string PeftFolder::name_of_base(const fs::path& source) {
  const fs::path folder = source.filename() == "model.safetensors" ? source.parent_path() : source;
  return hub::name_of(folder).value_or(folder);
}

Json PeftFolder::config() const {
  const fs::path file = path_ / config_name;
  Json config = parse_json(read_file(file, max_adapter_config_bytes, ExitCode::bad_input), file.string());
  if (!config.is_object()) refuse("{} must be one JSON object, in braces.", file.string());
  return config;
}

fs::path PeftFolder::weights() const {
  if (is_there(path_ / weights_name)) return path_ / weights_name;
  refuse("the folder {} has no {}.{}", path_.string(), weights_name,
         is_there(path_ / "adapter_model.bin")
             ? "\n  Its adapter_model.bin is a pickle. Load it in PEFT, and save it with save_pretrained."
             : "");
}

fs::path PeftFolder::base() const {
  const Json name = config().value("base_model_name_or_path", Json());
  const std::string file = (path_ / config_name).string();
  if (!name.is_string() || name.get<std::string>().empty()) {
    refuse("{} does not name its base model.\n  Set its \"base_model_name_or_path\" to a folder or a hub name.", file);
  }
  // As in PEFT, a relative path starts at the working folder.
  const Json revision = config().value("revision", Json());
  const std::string commit = revision.is_string() ? revision.get<std::string>() : "";
  const fs::path folder = fs::absolute(hub::resolve(
      {.name = name.get<std::string>(), .commit = hub::is_commit(commit) ? std::optional(commit) : std::nullopt},
      file));
  if (std::error_code unknown; !fs::exists(folder, unknown)) {
    refuse("{} is for the model {}, which is not there.\n  Correct its \"base_model_name_or_path\".", file,
           quote(name.get<std::string>()));
  }
  if (find(folder)) refuse("{} names another adapter as its base.\n  Correct its \"base_model_name_or_path\".", file);
  return folder;
}

}  // namespace lockstep
