#pragma once

// The values of `model.type`. A preset has its original's tensor names and initial values.

#include <filesystem>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "lockstep/model/options.hpp"

namespace lockstep {

/// What the rest of the config says.
struct ModelContext {
  std::optional<std::filesystem::path> init_from;
  std::filesystem::path run_dir;
  std::vector<std::string> input_names;
};

struct FrontEnd {
  std::string_view name;
  std::vector<std::string> misnomers;  ///< Names that people try for it.
  /// Reads the keys of the `model` section. It leaves `type`, `adapter` and `init_from` to its caller.
  ModelOptions (*read)(const Section& model, const ModelContext& context);
  Adapter adapter;
};

FrontEnd layer_list_front_end();
FrontEnd exported_front_end();
std::vector<FrontEnd> presets();

}  // namespace lockstep
