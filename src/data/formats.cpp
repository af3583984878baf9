#include "data/formats.hpp"

#include <nlohmann/json.hpp>

#include <algorithm>

#include "data/arrays/npy.hpp"
#include "lockstep/io/file_names.hpp"

namespace lockstep {
namespace {

// `api::Trainer` puts its program's samples in this one's place.
SourceOptions read_api_options(const Section& source) {
  return {.open = [key = source.name()](const SourceRequest&) -> OpenedSource {
    refuse("\"{}\" has the format \"api\", so only the program that made this run can read it", key);
  }};
}

/// Pixels from 0 to 1 are what an image file gives, too.
bool takes_image_files(const Format& trained, const SampleSpec& spec, const Encoding& encoding) {
  const Shape& shape = spec.input().shape;
  const bool were_bytes = trained.holds_pixels || encoding.input_divisor != 1;
  return were_bytes && spec.inputs().size() == 1 && shape.size() == 3 && (shape[0] == 1 || shape[0] == 3);
}

}  // namespace

Format api_format() { return {.name = "api", .read_options = read_api_options}; }

const std::vector<Format>& formats() {
  static const std::vector<Format> all = [] {
    std::vector<Format> described;
    described.reserve(format_table.size());
    for (const auto describe : format_table) described.push_back(describe());
    return described;
  }();
  return all;
}

const Format* find_format(std::string_view name) {
  const auto found = std::ranges::find(formats(), name, &Format::name);
  return found != formats().end() ? &*found : nullptr;
}

const Format& format_of_new_data(const Format& trained, const SampleSpec& spec, const Encoding& encoding,
                                 const std::filesystem::path& path) {
  if (trained.keys_for == nullptr || (trained.takes_arrays && is_array_name(path))) {
    return *find_format(npy_format().name);
  }
  std::error_code unreadable;
  const bool is_pictures =
      is_image_name(path.string()) || (std::filesystem::is_directory(path, unreadable) && holds_images(path));
  return is_pictures && takes_image_files(trained, spec, encoding) ? *find_format(images_format().name) : trained;
}

Json keys_with_path(const NewSource& given, const char* key) {
  if (given.labels) {
    refuse("--labels is for arrays, but {} is read as {}, which has its own.", given.path,
           given.trained.at("format").dump());
  }
  Json keys = given.trained;
  keys[key] = std::filesystem::absolute(given.path);
  return keys;
}

Json keys_with_path(const NewSource& given) { return keys_with_path(given, "path"); }

}  // namespace lockstep
