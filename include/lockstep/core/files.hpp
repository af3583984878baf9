#pragma once

#include <cstddef>
#include <filesystem>
#include <span>
#include <string>
#include <string_view>

#include "lockstep/core/error.hpp"

namespace lockstep {

/// An open file. Every failure is an `Error` with the code `on_failure` that names the file and the cause.
class File {
 public:
  /// `flags` are those of open(2). The descriptor is not passed on to child processes.
  File(std::filesystem::path path, int flags, ExitCode on_failure);
  File(File&& other) noexcept;
  File& operator=(File&&) = delete;
  ~File();

  int descriptor() const { return descriptor_; }
  size_t size() const;
  /// Fills `into`, or as much of it as the file has left, and returns that count.
  size_t read(std::span<std::byte> into) const;
  /// Fills all of `into` from `offset` on. Any thread may call it.
  void read_at(size_t offset, std::span<std::byte> into) const;
  void write(std::span<const std::byte> bytes) const;
  void write(std::string_view text) const { write(std::as_bytes(std::span(text))); }
  /// Returns when the content, or a folder's entries, would survive a power cut.
  void sync() const;
  /// Reports `errno` as the reason that one cannot `verb` this file.
  [[noreturn]] void fail_to(std::string_view verb) const;

 private:
  std::filesystem::path path_;
  ExitCode on_failure_;
  int descriptor_;
};

/// A whole file, mapped read-only.
class MappedFile {
 public:
  MappedFile(const std::filesystem::path& path, ExitCode on_failure);
  MappedFile(MappedFile&& other) noexcept;
  MappedFile& operator=(MappedFile&&) = delete;
  ~MappedFile();

  std::span<const std::byte> bytes() const { return bytes_; }

 private:
  std::span<std::byte> bytes_;
};

/// Reads a file or a pipe to its end, and fails if it holds more than `limit` bytes.
std::string read_file(const std::filesystem::path& path, size_t limit, ExitCode on_failure);

/// After a crash at any moment, `path` holds either all of `content` or what it held before.
void write_file_atomically(const std::filesystem::path& path, std::string_view content);

void sync_folder(const std::filesystem::path& folder);

/// False also for a link that leads nowhere, and where the folder cannot be read.
bool is_there(const std::filesystem::path& path);
/// For a file that need not be there, but must be followed if it is. A link that leads nowhere counts, so that reading
/// it fails aloud.
bool is_listed(const std::filesystem::path& path);

}  // namespace lockstep
