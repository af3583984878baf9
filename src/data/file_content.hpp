#pragma once

#include <cstdlib>
#include <filesystem>
#include <memory>
#include <span>
#include <string>

#include "lockstep/core/files.hpp"

namespace lockstep {

/// The bytes of a data file: mapped, or unpacked into memory if the file is gzipped, whatever its name.
class FileContent {
 public:
  /// Refuses an empty file, and a damaged gzip stream.
  explicit FileContent(const std::filesystem::path& path);

  const std::string& name() const { return name_; }
  /// They stay where they are when this object moves.
  std::span<const std::byte> bytes() const { return bytes_; }
  /// A mapping shows later writes to its file, and reading past a new, earlier end kills the process.
  void check_unchanged() const;

 private:
  struct Free {
    void operator()(std::byte* memory) const { std::free(memory); }
  };
  struct Version {
    int64_t size;
    int64_t modified_s;
    int64_t modified_ns;
    bool operator==(const Version&) const = default;
  };

  Version current_version() const;
  void unpack(std::span<const std::byte> packed);
  void grow_unpacked(size_t capacity);

  std::string name_;
  File file_;
  Version version_;
  std::unique_ptr<MappedFile> mapped_;
  std::unique_ptr<std::byte, Free> unpacked_;
  std::span<const std::byte> bytes_;
};

inline std::string_view as_text(std::span<const std::byte> bytes) {
  return {reinterpret_cast<const char*>(bytes.data()), bytes.size()};
}

}  // namespace lockstep
