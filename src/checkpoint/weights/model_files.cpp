#include "lockstep/checkpoint/model_files.hpp"

#include <nlohmann/json.hpp>

#include <algorithm>
#include <array>

#include "checkpoint/fresh.hpp"
#include "lockstep/checkpoint/peft_folder.hpp"
#include "lockstep/core/files.hpp"
#include "lockstep/core/json.hpp"

namespace lockstep {
namespace {

namespace fs = std::filesystem;

constexpr size_t max_model_config_bytes = size_t{1} << 30;
constexpr size_t max_names_bytes = size_t{1} << 36;

Json read_object(const fs::path& file) {
  if (!is_listed(file)) return Json::object();
  Json content = parse_json(read_file(file, max_model_config_bytes, ExitCode::bad_input), file.string());
  if (!content.is_object()) refuse("{} must be one JSON object, in braces.", file.string());
  return content;
}

Json as_exported(const Json& state, const Json& encoding) {
  const Json data = state.at("config").value("data", Json::object());
  Json config{
      {"class_names", encoding.value("class_names", Json::array())},
      {"input_divisor", encoding.value("input_divisor", 1.0)},
      {"target", {{"mean", encoding.value("target_offset", 0.0)}, {"std", encoding.value("target_scale", 1.0)}}},
      {"lockstep",
       {{"data", data.value("train", Json::object())},
        {"augment", data.value("augment", Json::array())},
        {"model", state.at("config").value("model", Json::object())}}}};
  if (data.contains("normalize")) config["normalize"] = data.at("normalize");
  if (const Json facts = state.value("data", Json()); facts.is_object()) {
    config["input_shape"] = facts.at("input").at("shape");
    config["vocab_size"] = facts.at("ids");
  }
  return config;
}

Json config_in(const fs::path& folder) {
  // Other programs write a state.json too.
  const bool is_saved_step = is_listed(folder / "state.json") && !is_listed(folder / config_name);
  const Json state = is_saved_step ? read_object(folder / "state.json") : Json::object();
  if (!state.contains("fingerprints")) return read_object(folder / config_name);
  return as_exported(state, read_object(folder / "encoding.json"));
}

ModelFiles with_other_files(const Json& config, const fs::path& folder) {
  ModelFiles files{.config = config.dump()};
  const Json listed = config.value(Json::json_pointer("/lockstep/files"), Json::array());
  for (const char* name : {"columns.json", "nodes.txt", "preprocessor_config.json"}) {
    if (!is_listed(folder / name) && std::count(listed.begin(), listed.end(), name) == 0) continue;
    files.others[name] = read_file(folder / name, max_names_bytes, ExitCode::bad_input);
  }
  return files;
}

/// The base model's config does not know the classes of an adapter's head, but lockstep's own exports say.
ModelFiles files_of_adapter(const PeftFolder& adapter) {
  const fs::path own = adapter.path() / PeftFolder::description_name;
  return is_listed(own) ? with_other_files(read_object(own), adapter.path()) : read_model_files(adapter.base());
}

}  // namespace

ModelFiles read_model_files(const fs::path& weights) try {
  if (weights.filename() == init_from_copy_name) {
    const fs::path kept = weights.parent_path() / model_files_copy_name;
    if (!is_listed(kept)) return {};
    return model_files_from(read_file(kept, max_names_bytes, ExitCode::storage), kept.string());
  }
  if (!is_there(weights)) return {};
  if (const std::optional<PeftFolder> adapter = PeftFolder::find(weights)) return files_of_adapter(*adapter);
  const fs::path folder = fs::is_directory(weights) ? weights : weights.parent_path();
  // Beside a file of another name, the files may be about anything.
  const bool is_model_folder = folder == weights || weights.filename() == "model.safetensors";
  Json config;
  try {
    config = config_in(folder);
  } catch (const Error&) {
    if (is_model_folder) throw;
    return {};
  }

  const auto has = [&](const char* key) { return config.contains(key); };
  if (!is_model_folder && std::ranges::none_of(std::array{"lockstep", "model_type", "architecture"}, has)) return {};
  return is_model_folder || has("lockstep") ? with_other_files(config, folder) : ModelFiles{.config = config.dump()};
} catch (const Json::exception& problem) {
  refuse("the files that describe {} are not as lockstep writes them: {}", weights.string(), problem.what());
}

std::string to_text(const ModelFiles& files) {
  const Json both{{"config", Json::parse(files.config)}, {"others", files.others}};
  return both.dump(2, ' ', false, Json::error_handler_t::replace) + '\n';
}

ModelFiles model_files_from(const std::string& text, const std::string& origin) try {
  const Json both = parse_json(text, origin, ExitCode::storage);
  return {.config = both.at("config").dump(), .others = both.at("others").get<std::map<std::string, std::string>>()};
} catch (const Json::exception& problem) {
  fail(ExitCode::storage, "{} is not as lockstep writes it: {}", origin, problem.what());
}

std::optional<fs::path> copy_of_initial_weights(const fs::path& run) {
  return is_there(run / init_from_copy_name) ? std::optional(run / init_from_copy_name) : std::nullopt;
}

void link_archive_copy(const fs::path& run, const fs::path& folder) {
  std::error_code ignored;
  fs::create_hard_link(run / archive_copy_name, folder / archive_copy_name, ignored);
}

}  // namespace lockstep
