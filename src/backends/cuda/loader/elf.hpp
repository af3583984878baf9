#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

namespace lockstep::cuda {

/// What a shared library asks of the system's loader.
struct Linkage {
  std::vector<std::string> needed;
  std::string run_path;  ///< Folders, with colons between.
};

/// None unless the file is a whole 64-bit ELF file. `dlopen` would die of SIGBUS on one that is cut short.
std::optional<Linkage> read_linkage(const std::filesystem::path& file);

}  // namespace lockstep::cuda
