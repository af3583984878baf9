#pragma once

// Loads a module that is linked with NVIDIA's libraries, such as the CUDA plugin. The system's loader does not look in
// NVIDIA's wheels, so each library is loaded first, by its path. Nothing here needs CUDA's headers.

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

namespace lockstep::cuda {

/// Python's other `site-packages` folders, with colons between. The wheel's programs set it.
inline constexpr const char* site_packages_variable = "LOCKSTEP_SITE_PACKAGES";

struct Module {
  void* handle = nullptr;              ///< For `dlsym`. It is never closed: NVIDIA's libraries leave threads behind.
  std::vector<std::string> libraries;  ///< "cuDNN 9.19.0 in /usr/lib/x86_64-linux-gnu"
};

/// The major version of CUDA that a module is linked with, if it is linked with CUDA's runtime.
std::optional<int> cuda_version_of(const std::filesystem::path& module);

/// Refuses, with the library's name and the fix, if one is missing, damaged, too old or for another CUDA.
Module load_module(const std::filesystem::path& module);

}  // namespace lockstep::cuda
