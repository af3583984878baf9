#pragma once

#include <filesystem>
#include <functional>
#include <string>
#include <string_view>

#include "lockstep/core/error.hpp"

namespace lockstep::test {

/// A new folder that is removed with all it holds.
class TemporaryFolder {
 public:
  TemporaryFolder();
  TemporaryFolder(const TemporaryFolder&) = delete;
  TemporaryFolder& operator=(const TemporaryFolder&) = delete;
  ~TemporaryFolder();

  const std::filesystem::path& path() const { return path_; }
  /// Writes a file here, making its parents, and returns its path.
  std::filesystem::path write(const std::string& name, std::string_view content) const;

 private:
  std::filesystem::path path_;
};

/// The message of the `Error` that `action` throws. Throws if there is none, or if it has another code.
std::string error_of(const std::function<void()>& action, ExitCode expected = ExitCode::bad_input);

}  // namespace lockstep::test
