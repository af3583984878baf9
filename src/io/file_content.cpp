#include "lockstep/io/file_content.hpp"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>

#include "lockstep/core/files.hpp"
#include "lockstep/core/hash.hpp"
#include "lockstep/io/inflate.hpp"

namespace lockstep {
namespace {

File open_regular_file(const std::filesystem::path& path) {
  // Without O_NONBLOCK, opening a pipe would wait for a writer.
  File file(path, O_RDONLY | O_NONBLOCK, ExitCode::bad_input);
  if (std::filesystem::is_directory(path)) refuse("{} is a folder. Name the data file in it.", path.string());
  if (!std::filesystem::is_regular_file(path)) {
    refuse("{} is a pipe or a device, but samples are read many times. Save the data to a file.", path.string());
  }
  return file;
}

}  // namespace

class FileContent::Mapping {
 public:
  explicit Mapping(const std::filesystem::path& path)
      : file_(open_regular_file(path)), version_(current_version()), mapped_(path, ExitCode::bad_input) {}

  std::span<const std::byte> bytes() const { return mapped_.bytes(); }
  bool has_changed() const { return current_version() != version_; }
  uint64_t stamp() const { return hash_bytes(std::as_bytes(std::span(&version_, 1))); }

  /// Copies some of `bytes()` from the file. Unlike the mapping, that survives a file that is cut short meanwhile.
  void read(const std::byte* from, std::span<std::byte> into) const {
    for (off_t offset = from - bytes().data(); !into.empty();) {
      const ssize_t count = ::pread(file_.descriptor(), into.data(), into.size(), offset);
      if (count < 0) file_.fail_to("read");
      if (count == 0) return;
      offset += count;
      into = into.subspan(count);
    }
  }

 private:
  struct Version {
    int64_t size;
    int64_t modified_s;
    int64_t modified_ns;
    bool operator==(const Version&) const = default;
  };

  Version current_version() const {
    struct stat status{};
    if (::fstat(file_.descriptor(), &status) != 0) file_.fail_to("read");
    return {.size = status.st_size, .modified_s = status.st_mtim.tv_sec, .modified_ns = status.st_mtim.tv_nsec};
  }

  File file_;
  Version version_;
  MappedFile mapped_;
};

FileContent::FileContent(const std::filesystem::path& path)
    : name_(path.string()),
      mapping_(std::make_shared<const Mapping>(path)),
      bytes_(mapping_->bytes()),
      stamp_(mapping_->stamp()) {
  unpack_if_gzipped();
}

FileContent::FileContent(std::string name, std::string_view content) : name_(std::move(name)) {
  const auto copy = std::make_shared<const std::string>(content);
  memory_ = copy;
  bytes_ = std::as_bytes(std::span(*copy));
  unpack_if_gzipped();
}

void FileContent::unpack_if_gzipped() {
  if (is_gzipped(bytes_)) {
    const Inflated unpacked = inflate_all(bytes_, Wrapper::gzip, name_);
    mapping_.reset();
    memory_ = unpacked.memory;
    bytes_ = unpacked.bytes;
  }
  if (bytes_.empty()) refuse("{} is empty. Write or download it again.", name_);
}

FileContent FileContent::part(std::string name, std::span<const std::byte> bytes) const {
  FileContent part = *this;
  part.name_ = std::move(name);
  part.bytes_ = bytes;
  return part;
}

FileContent FileContent::inflated_part(std::string name, std::span<const std::byte> bytes) const {
  const Inflated unpacked = inflate_all(bytes, Wrapper::none, name);
  FileContent part = this->part(std::move(name), unpacked.bytes);
  part.mapping_.reset();
  part.memory_ = unpacked.memory;
  return part;
}

void FileContent::check_unchanged() const {
  if (mapping_ && mapping_->has_changed()) {
    refuse("{} was written to while this run was reading it.\n  Give new data a new name, or let the run end first.",
           name_);
  }
}

void FileContent::list_parts(std::span<const std::byte> bytes, std::vector<ContentPart>& parts) const {
  constexpr size_t part_bytes = size_t{64} << 20U;
  for (size_t start = 0; start < bytes.size(); start += part_bytes) {
    const std::span<const std::byte> some = bytes.subspan(start, std::min(part_bytes, bytes.size() - start));
    parts.push_back({.name = name_, .bytes = some.size(), .stamp = stamp_, .hash = [file = *this, some] {
                       return file.read_and_hash(some);
                     }});
  }
}

uint64_t FileContent::read_and_hash(std::span<const std::byte> bytes) const {
  std::vector<std::byte> buffer(size_t{256} << 10U);
  uint64_t hash = 0;
  for (size_t start = 0; start < bytes.size(); start += buffer.size()) {
    std::span<const std::byte> block = bytes.subspan(start, std::min(buffer.size(), bytes.size() - start));
    if (mapping_) {
      mapping_->read(block.data(), std::span(buffer).first(block.size()));
      block = std::span(buffer).first(block.size());
    }
    hash = hash_bytes(block, hash);
  }
  check_unchanged();
  return hash;
}

uint64_t fingerprint_of(std::span<const std::byte> bytes, uint64_t seed) {
  constexpr size_t blocks = 1024;
  constexpr size_t block_bytes = size_t{64} << 10U;
  if (bytes.size() <= most_bytes_hashed) return hash_bytes(bytes, seed);
  uint64_t hash = hash_bytes(bytes.last(block_bytes), seed ^ bytes.size());
  for (size_t block = 0; block < blocks; ++block) {
    hash = hash_bytes(bytes.subspan(bytes.size() / blocks * block, block_bytes), hash);
  }
  return hash;
}

}  // namespace lockstep
