#include "lockstep/io/file_names.hpp"

#include <algorithm>
#include <array>
#include <cctype>

#include "lockstep/io/folder.hpp"

namespace lockstep {

std::string extension_of(std::string_view name) {
  const size_t dot = name.find_last_of("./");
  if (dot == std::string_view::npos || name[dot] == '/') return {};
  std::string extension(name.substr(dot));
  for (char& letter : extension) letter = static_cast<char>(std::tolower(static_cast<unsigned char>(letter)));
  return extension == ".gz" ? extension_of(name.substr(0, dot)) : extension;
}

bool is_image_name(std::string_view name) {
  constexpr std::array<std::string_view, 5> image_extensions{".jpg", ".jpeg", ".jpe", ".jfif", ".png"};
  return std::ranges::count(image_extensions, extension_of(name)) > 0;
}

bool holds_images(const std::filesystem::path& folder) {
  return std::ranges::any_of(files_below(folder), is_image_name);
}

ArrayPath split_array_path(const std::string& path) {
  const size_t colon = path.rfind(':');
  if (colon == std::string::npos || extension_of(path.substr(0, colon)) != ".npz") return {.file = path};
  return {.file = path.substr(0, colon), .member = path.substr(colon + 1)};
}

}  // namespace lockstep
