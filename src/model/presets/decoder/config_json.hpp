#pragma once

// A decoder's config.json, in and out.

#include <string>
#include <vector>

#include "model/presets/decoder/options.hpp"

namespace lockstep::decoder {

/// For `PretrainedConfig`: what transformers makes of the file, under the preset's keys. Empty for another family.
Json keys_in(const Family& family, const Json& config);

/// For `check_pretrained`.
std::vector<std::string> check(const Family& family, const Json& model, const Json& config);

/// The config with which transformers loads an export.
Json for_transformers(const Family& family, const ExportedModel& exported);

}  // namespace lockstep::decoder
