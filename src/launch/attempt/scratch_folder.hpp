#pragma once

#include <cstdlib>
#include <filesystem>
#include <string>
#include <system_error>

#include "lockstep/system/descriptor.hpp"

namespace lockstep {

/// For mpirun's temporary files, which it leaves behind when it is killed.
class ScratchFolder {
 public:
  ScratchFolder() {
    const char* base = std::getenv("TMPDIR");
    std::string pattern = std::filesystem::path(base != nullptr && *base != '\0' ? base : "/tmp") / "lockstep-XXXXXX";
    if (::mkdtemp(pattern.data()) == nullptr) checked(-1, "make the temporary folder " + pattern);
    path_ = pattern;
  }
  ScratchFolder(const ScratchFolder&) = delete;
  ScratchFolder& operator=(const ScratchFolder&) = delete;
  ~ScratchFolder() {
    std::error_code ignored;
    std::filesystem::remove_all(path_, ignored);
  }

  const std::filesystem::path& path() const { return path_; }

 private:
  std::filesystem::path path_;
};

}  // namespace lockstep
