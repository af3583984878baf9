#include "lockstep/core/files.hpp"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <system_error>
#include <utility>

#include "lockstep/core/text.hpp"

namespace lockstep {

File::File(std::filesystem::path path, int flags, ExitCode on_failure)
    : path_(std::move(path)), on_failure_(on_failure), descriptor_(::open(path_.c_str(), flags | O_CLOEXEC, 0666)) {
  if (descriptor_ < 0) fail_to((flags & O_ACCMODE) == O_RDONLY ? "read" : "write");
}

File::File(File&& other) noexcept
    : path_(std::move(other.path_)),
      on_failure_(other.on_failure_),
      descriptor_(std::exchange(other.descriptor_, -1)) {}

File::~File() {
  if (descriptor_ >= 0) ::close(descriptor_);
}

size_t File::size() const {
  struct stat status{};
  if (::fstat(descriptor_, &status) != 0) fail_to("read");
  if (S_ISDIR(status.st_mode)) fail(on_failure_, "cannot read {}: it is a folder, not a file", path_.string());
  return static_cast<size_t>(status.st_size);
}

size_t File::read(std::span<std::byte> into) const {
  size_t filled = 0;
  while (filled < into.size()) {
    const ssize_t count = ::read(descriptor_, into.data() + filled, into.size() - filled);
    if (count == 0) break;
    if (count < 0 && errno != EINTR) fail_to("read");
    if (count > 0) filled += static_cast<size_t>(count);
  }
  return filled;
}

void File::read_at(size_t offset, std::span<std::byte> into) const {
  for (size_t filled = 0; filled < into.size();) {
    const ssize_t count =
        ::pread(descriptor_, into.data() + filled, into.size() - filled, static_cast<off_t>(offset + filled));
    if (count == 0) fail(on_failure_, "cannot read {}: it was cut short while it was being read", path_.string());
    if (count < 0 && errno != EINTR) fail_to("read");
    if (count > 0) filled += static_cast<size_t>(count);
  }
}

void File::write(std::span<const std::byte> bytes) const {
  while (!bytes.empty()) {
    const ssize_t count = ::write(descriptor_, bytes.data(), bytes.size());
    if (count < 0 && errno != EINTR) fail_to("write");
    if (count > 0) bytes = bytes.subspan(static_cast<size_t>(count));
  }
}

void File::sync() const {
  // EINVAL means that this kind of file has nothing to flush, as with folders on some network file systems.
  if (::fsync(descriptor_) != 0 && errno != EINVAL) fail_to("write");
}

void File::fail_to(std::string_view verb) const {
  const std::string cause = std::generic_category().message(errno);
  fail(on_failure_, "cannot {} {}: {}", verb, path_.string(), cause);
}

MappedFile::MappedFile(const std::filesystem::path& path, ExitCode on_failure) {
  const File file(path, O_RDONLY, on_failure);
  const size_t size = file.size();
  if (size == 0) return;
  void* address = ::mmap(nullptr, size, PROT_READ, MAP_PRIVATE, file.descriptor(), 0);
  if (address == MAP_FAILED) file.fail_to("map");
  bytes_ = {static_cast<std::byte*>(address), size};
}

MappedFile::MappedFile(MappedFile&& other) noexcept : bytes_(std::exchange(other.bytes_, {})) {}

MappedFile::~MappedFile() {
  if (!bytes_.empty()) ::munmap(bytes_.data(), bytes_.size());
}

std::string read_file(const std::filesystem::path& path, size_t limit, ExitCode on_failure) {
  const File file(path, O_RDONLY, on_failure);
  std::string content;
  std::array<char, 1 << 16> chunk{};
  while (const size_t count = file.read(std::as_writable_bytes(std::span(chunk)))) {
    content.append(chunk.data(), count);
    if (content.size() > limit) fail(on_failure, "{} is larger than the limit, {}", path.string(), format_bytes(limit));
  }
  return content;
}

void sync_folder(const std::filesystem::path& folder) {
  File(folder, O_RDONLY | O_DIRECTORY, ExitCode::storage).sync();
}

bool is_there(const std::filesystem::path& path) {
  std::error_code unknown;
  return std::filesystem::exists(path, unknown);
}

bool is_listed(const std::filesystem::path& path) {
  std::error_code unknown;
  return std::filesystem::exists(std::filesystem::symlink_status(path, unknown));
}

}  // namespace lockstep
