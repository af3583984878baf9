#pragma once

#include <filesystem>
#include <functional>
#include <memory>
#include <span>
#include <string>
#include <vector>

namespace lockstep {

/// Some megabytes of a data set whose fingerprint is taken from only a sample of its bytes.
struct ContentPart {
  std::string name;  ///< For messages.
  uint64_t bytes = 0;
  uint64_t stamp = 0;              ///< Of its files' sizes and times.
  std::function<uint64_t()> hash;  ///< Reads all of it, on any thread.
};

/// The bytes of a data file: mapped, or unpacked into memory if the file is gzipped, whatever its name.
/// Copies are cheap, and share the bytes.
class FileContent {
 public:
  /// Refuses an empty file, and a gzip stream that is damaged or too large.
  explicit FileContent(const std::filesystem::path& path);
  /// The same for a file that is already in memory.
  FileContent(std::string name, std::string_view content);

  const std::string& name() const { return name_; }
  std::span<const std::byte> bytes() const { return bytes_; }
  /// Some of `bytes()` as a file of their own, such as an archive's member.
  FileContent part(std::string name, std::span<const std::byte> bytes) const;
  /// What some of `bytes()`, a bare deflate stream, unpack to.
  FileContent inflated_part(std::string name, std::span<const std::byte> bytes) const;
  /// A mapping shows later writes to its file, and reading past a new, earlier end kills the process.
  void check_unchanged() const;
  /// Adds the parts that cover some of `bytes()`.
  void list_parts(std::span<const std::byte> bytes, std::vector<ContentPart>& parts) const;

 private:
  class Mapping;

  void unpack_if_gzipped();
  uint64_t read_and_hash(std::span<const std::byte> bytes) const;

  std::string name_;
  /// The bytes lie in one of these two.
  std::shared_ptr<const Mapping> mapping_;
  std::shared_ptr<const void> memory_;
  std::span<const std::byte> bytes_;
  uint64_t stamp_ = 0;
};

inline std::string_view as_text(std::span<const std::byte> bytes) {
  return {reinterpret_cast<const char*>(bytes.data()), bytes.size()};
}

constexpr size_t most_bytes_hashed = size_t{512} << 20U;

/// Hashes up to that many in full, and of more its length and 1,024 evenly spread blocks, so that it is always quick.
/// A format that gives it more must also give `OpenedSource::parts`.
uint64_t fingerprint_of(std::span<const std::byte> bytes, uint64_t seed = 0);

}  // namespace lockstep
