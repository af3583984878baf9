#pragma once

// Where NVIDIA's libraries may lie: first in their wheels, as for PyTorch, and then on the system.

#include <array>
#include <filesystem>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace lockstep::cuda {

using Version = std::array<int, 3>;

/// "9.15.1"
std::string version_text(const Version& version);

struct NvidiaLibrary {
  std::string name;
  std::string file;
  std::string wheel_folder;  ///< Its wheel puts it in nvidia/FOLDER/lib.
  Version oldest{};
};

class LibrarySearch {
 public:
  /// For a module that is linked with this major version of CUDA.
  LibrarySearch(const std::filesystem::path& module, std::string_view run_path, int cuda);

  /// None if only the system's loader could know of one.
  std::optional<std::filesystem::path> find(const NvidiaLibrary& library);

  /// The wheels that `find` has passed over, each as a sentence that says why.
  const std::vector<std::string>& unfit_wheels() const { return unfit_wheels_; }

 private:
  std::optional<std::string> why_unfit(const std::filesystem::path& site, const NvidiaLibrary& library) const;

  int cuda_;
  std::vector<std::filesystem::path> site_packages_;
  std::vector<std::filesystem::path> folders_;
  std::vector<std::string> unfit_wheels_;
};

}  // namespace lockstep::cuda
