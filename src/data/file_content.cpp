#include "data/file_content.hpp"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#define ZLIB_CONST
#include <zlib.h>

#include <algorithm>

#include "lockstep/core/text.hpp"

namespace lockstep {
namespace {

bool is_gzipped(std::span<const std::byte> bytes) { return as_text(bytes).starts_with("\x1f\x8b"); }

size_t physical_memory() {
  return static_cast<size_t>(sysconf(_SC_PHYS_PAGES)) * static_cast<size_t>(sysconf(_SC_PAGESIZE));
}

File open_regular_file(const std::filesystem::path& path) {
  // Without O_NONBLOCK, opening a pipe would wait for a writer.
  File file(path, O_RDONLY | O_NONBLOCK, ExitCode::bad_input);
  if (std::filesystem::is_directory(path)) refuse("{} is a folder. Name the data file in it.", path.string());
  if (!std::filesystem::is_regular_file(path)) {
    refuse("{} is a pipe or a device, but samples are read many times. Save the data to a file.", path.string());
  }
  return file;
}

class Inflater {
 public:
  Inflater() {
    constexpr int gzip_wrapper = 16;
    expect(inflateInit2(&stream_, MAX_WBITS + gzip_wrapper) == Z_OK, "zlib starts");
  }
  Inflater(const Inflater&) = delete;
  Inflater& operator=(const Inflater&) = delete;
  ~Inflater() { inflateEnd(&stream_); }

  /// Drops what it used from the front of both spans, and returns zlib's status.
  int advance(std::span<const std::byte>& packed, std::span<std::byte>& room) {
    constexpr size_t most_at_once = 1U << 30U;  // zlib counts in 32 bits.
    stream_.next_in = reinterpret_cast<const Bytef*>(packed.data());
    stream_.avail_in = static_cast<uInt>(std::min(packed.size(), most_at_once));
    stream_.next_out = reinterpret_cast<Bytef*>(room.data());
    stream_.avail_out = static_cast<uInt>(std::min(room.size(), most_at_once));
    const int status = inflate(&stream_, Z_NO_FLUSH);
    packed = packed.subspan(reinterpret_cast<const std::byte*>(stream_.next_in) - packed.data());
    room = room.subspan(reinterpret_cast<std::byte*>(stream_.next_out) - room.data());
    return status;
  }

  void start_next_member() { expect(inflateReset(&stream_) == Z_OK, "zlib restarts"); }
  const char* problem() const { return stream_.msg != nullptr ? stream_.msg : "it cannot be unpacked"; }

 private:
  z_stream stream_{};
};

}  // namespace

FileContent::FileContent(const std::filesystem::path& path)
    : name_(path.string()),
      file_(open_regular_file(path)),
      version_(current_version()),
      mapped_(std::make_unique<MappedFile>(path, ExitCode::bad_input)),
      bytes_(mapped_->bytes()) {
  if (is_gzipped(bytes_)) {
    unpack(bytes_);
    mapped_.reset();
  }
  if (bytes_.empty()) refuse("{} is empty. Write or download it again.", name_);
}

FileContent::Version FileContent::current_version() const {
  struct stat status{};
  if (::fstat(file_.descriptor(), &status) != 0) file_.fail_to("read");
  return {.size = status.st_size, .modified_s = status.st_mtim.tv_sec, .modified_ns = status.st_mtim.tv_nsec};
}

void FileContent::check_unchanged() const {
  if (mapped_ && current_version() != version_) {
    refuse("{} was written to while this run was reading it.\n  Give new data a new name, or let the run end first.",
           name_);
  }
}

void FileContent::unpack(std::span<const std::byte> packed) {
  Inflater inflater;
  size_t capacity = 0;
  std::span<std::byte> room;
  while (true) {
    if (room.empty()) {
      // The size in the gzip trailer is not to be trusted, so memory follows what has really been unpacked.
      const size_t filled = std::exchange(capacity, capacity + (capacity / 2) + (64U << 10U));
      grow_unpacked(capacity);
      room = std::span(unpacked_.get(), capacity).subspan(filled);
    }
    const int status = inflater.advance(packed, room);
    if (status == Z_STREAM_END && packed.empty()) break;
    if (status == Z_STREAM_END && is_gzipped(packed)) {
      inflater.start_next_member();
    } else if (status == Z_STREAM_END) {
      refuse("{} has {} after its gzip stream. Write or download it again.", name_,
             count_of(std::ssize(packed), "stray byte"));
    } else if (status == Z_BUF_ERROR) {
      refuse("{} is cut short: its gzip stream has no end. Write or download it again.", name_);
    } else if (status != Z_OK) {
      refuse("{} is a damaged gzip file: {}. Write or download it again.", name_, inflater.problem());
    }
  }
  bytes_ = {unpacked_.get(), capacity - room.size()};
}

// Unlike a vector, realloc moves a large block without a copy and leaves its unused end untouched.
void FileContent::grow_unpacked(size_t capacity) {
  std::byte* old = unpacked_.release();
  void* grown = capacity <= physical_memory() ? std::realloc(old, capacity) : nullptr;
  unpacked_.reset(grown != nullptr ? static_cast<std::byte*>(grown) : old);
  if (grown == nullptr) {
    refuse("{} is too large to unpack in memory.\n  Unpack it with gunzip: a plain file is mapped, not loaded.", name_);
  }
}

}  // namespace lockstep
