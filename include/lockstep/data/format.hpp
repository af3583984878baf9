#pragma once

// All that the commands know of a data format. None of them goes by its name.

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "lockstep/core/json.hpp"
#include "lockstep/data/open_data.hpp"
#include "lockstep/data/outline.hpp"

namespace lockstep {

/// A section such as `data.train`, once it is read.
struct SourceOptions {
  SourceOpener open;
  SourceNames names;
};

/// The files that `eval` or `predict` is given, for a model that was trained on others.
struct NewSource {
  std::string path;
  std::optional<std::string> labels;
  SourceUse use = SourceUse::predict;
  const Json& trained;  ///< The run's resolved `data.train`.
  const SampleSpec& spec;
};

/// What most users do next with a model of such data.
enum class ModelUse { predict, generate, chat, export_weights };

struct Format {
  std::string_view name;
  /// Declares the format's keys.
  SourceOptions (*read_options)(const Section& source) = nullptr;
  /// Those that say how a sample is made, and not how one file is written. A pretrained model may settle them.
  std::vector<std::string> preparation_keys;

  /// The keys of a section that reads the new files. Null for a format without files, which takes new data as arrays.
  Json (*keys_for)(const NewSource& given) = nullptr;
  bool takes_arrays = true;  ///< Whether new data in a .npy or .npz file is read as the format `npy`.
  /// The file of its encoding that names the model's inputs, where samples are rows with named columns.
  std::string_view names_file;
  bool holds_pixels = false;    ///< Its inputs are always images of bytes.
  bool decodes_images = false;  ///< Each sample is an image file, which is resized and cropped.
  bool holds_tokens = false;
  bool is_standardized = false;  ///< Its floats are known to be centred on 0.
  ModelUse model_use = ModelUse::predict;

  /// For `init`: whether data that no config describes is in this format. The table's first yes wins.
  bool (*recognises)(const OutlineRequest& request) = nullptr;
  /// Null if `init` writes no config for it.
  DataOutline (*outline)(const OutlineRequest& request) = nullptr;
  std::vector<std::string_view> init_flags;  ///< Those that `outline` heeds.
};

const std::vector<Format>& formats();

/// Null if there is none of that name.
const Format* find_format(std::string_view name);

/// The format in which a model reads `path`, if it was trained on such data.
const Format& format_of_new_data(const Format& trained, const SampleSpec& spec, const Encoding& encoding,
                                 const std::filesystem::path& path);

}  // namespace lockstep
