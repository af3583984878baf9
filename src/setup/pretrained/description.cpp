#include "setup/pretrained/description.hpp"

#include <algorithm>

#include "lockstep/data/format.hpp"
#include "lockstep/model/adapter.hpp"

namespace lockstep {
namespace {

/// timm's first configs had these keys at the top.
Json timm_section(const Json& config) {
  if (config.contains("pretrained_cfg")) return config.at("pretrained_cfg");
  return config.contains("architecture") && config.contains("input_size") ? config : Json();
}

/// Python's None stands for the default.
Json value_or(const Json& section, const char* key, const Json& otherwise) {
  const Json value = section.value(key, Json());
  return value.is_null() ? otherwise : value;
}

bool is_all(const Json& numbers, double value) {
  return std::all_of(numbers.begin(), numbers.end(), [&](const Json& number) { return number == value; });
}

void read_own(const Json& config, Preprocessing& stated) {
  const Json source = config.at("lockstep").value("data", Json::object());
  const Format* format = find_format(source.value("format", ""));
  stated.of_pixels = (format != nullptr && format->holds_pixels) || config.value("input_divisor", 1.0) != 1;
  for (const char* key : {"interpolation", "missing", "missing_values", "case_sensitive"}) {
    if (source.contains(key)) stated.source_keys[key] = source.at(key);
  }
  const Json shape = config.value("input_shape", Json::array());
  if (shape.size() != 3) return;
  stated.source_keys["size"] = {shape.at(1), shape.at(2)};
  // The first exports do not say whether "auto" was for random resized crops.
  if (source.value("resize", Json()) != "auto" || config.at("lockstep").contains("augment")) {
    stated.crop_pct = crop_pct_of(config);
  }
}

// The defaults are those of timm's PretrainedCfg.
void read_timm(const Json& section, bool is_export, Preprocessing& stated) {
  stated.normalize = {{"mean", value_or(section, "mean", {0.485, 0.456, 0.406})},
                      {"std", value_or(section, "std", {0.229, 0.224, 0.225})}};
  const Json shape = value_or(section, "input_size", {3, 224, 224});
  stated.source_keys["size"] = {shape.at(1), shape.at(2)};
  stated.source_keys["interpolation"] = value_or(section, "interpolation", "bicubic");
  stated.crop_mode = value_or(section, "crop_mode", "center").get<std::string>();
  if (!is_export || section.contains("crop_pct")) stated.crop_pct = value_or(section, "crop_pct", 0.875).get<double>();
  if (!is_export) stated.of_pixels = true;
}

/// A list, or an object whose keys count from 0.
std::vector<std::string> names_in(const Json& names) {
  std::vector<std::string> listed;
  for (size_t label = 0; label < names.size(); ++label) {
    const Json& name = names.is_object() ? names.at(std::to_string(label)) : names.at(label);
    listed.push_back(name.is_number() ? name.dump() : name.get<std::string>());
  }
  return listed;
}

std::vector<std::string> classes_in(const Json& config) {
  for (const Json& section : {config, timm_section(config)}) {
    for (const char* key : {"class_names", "label_names", "labels", "id2label"}) {
      if (!section.contains(key) || !section.at(key).is_structured()) continue;
      std::vector<std::string> names = names_in(section.at(key));
      // transformers makes such names up for a model that has none.
      if (!names.empty() && names.front() != "LABEL_0") return names;
    }
  }
  return {};
}

}  // namespace

Preprocessing preprocessing_in(const Json& config) {
  Preprocessing stated;
  if (config.value("normalize", Json()).is_object()) stated.normalize = config.at("normalize");
  if (config.contains("lockstep")) read_own(config, stated);
  if (const Json timm = timm_section(config); !timm.is_null()) read_timm(timm, config.contains("lockstep"), stated);
  if (!stated.normalize.is_null() && is_all(stated.normalize.at("mean"), 0) && is_all(stated.normalize.at("std"), 1)) {
    stated.normalize = Json();
  }
  return stated;
}

Encoding encoding_in(const ModelFiles& files) {
  const Json config = Json::parse(files.config);
  const Json target = config.contains("input_shape") ? config.value("target", Json::object()) : Json::object();
  return {.class_names = classes_in(config),
          .target_offset = target.value("mean", 0.0),
          .target_scale = target.value("std", 1.0),
          .files = files.others};
}

void refuse_description(const std::filesystem::path& source, const Json::exception& problem) {
  refuse(
      "\"model.init_from\": the config.json of {} has a value that cannot be used: {}\n  Correct it, or name a copy of "
      "the weights file that lies in a folder of its own.",
      source.string(), problem.what());
}

}  // namespace lockstep
