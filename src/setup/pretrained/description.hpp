#pragma once

// Reads what timm, transformers and lockstep say of a model's data. Values of a wrong type throw `Json::exception`.

#include <nlohmann/json.hpp>

#include <optional>

#include "lockstep/checkpoint/model_files.hpp"
#include "lockstep/core/json.hpp"
#include "lockstep/data/encoding.hpp"

namespace lockstep {

/// How a model's samples were made.
struct Preprocessing {
  Json normalize;                     ///< As `data.normalize`; null for none.
  Json source_keys = Json::object();  ///< As in `data.train`, but for `resize`.
  std::optional<double> crop_pct;     ///< timm's: a sample's side over that of the resized image.
  std::string crop_mode = "center";
  bool of_pixels = false;  ///< Its inputs ran from 0 to 1 before `normalize`.
};

Preprocessing preprocessing_in(const Json& config);

/// The classes, the target's scale, and the names of columns or nodes.
Encoding encoding_in(const ModelFiles& files);

[[noreturn]] void refuse_description(const std::filesystem::path& source, const Json::exception& problem);

}  // namespace lockstep
