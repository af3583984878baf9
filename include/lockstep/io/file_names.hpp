#pragma once

// What the name of a data file says of it.

#include <filesystem>
#include <string>
#include <string_view>

namespace lockstep {

/// In lower case and with its dot, and the one before ".gz" if the name ends so.
std::string extension_of(std::string_view name);

bool is_image_name(std::string_view name);

/// Whether there is an image in the folder, at any depth.
bool holds_images(const std::filesystem::path& folder);

struct ArrayPath {
  std::filesystem::path file;
  std::string member;  ///< Empty unless the path is like data.npz:x.
};

ArrayPath split_array_path(const std::string& path);

}  // namespace lockstep
