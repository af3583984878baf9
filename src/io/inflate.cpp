#include "lockstep/io/inflate.hpp"

#include <unistd.h>

#include <zlib.h>

#include <algorithm>
#include <cstdlib>

#include "lockstep/core/error.hpp"
#include "lockstep/core/text.hpp"
#include "lockstep/io/file_content.hpp"

namespace lockstep {
namespace {

constexpr std::string_view unpack_advice = "Unpack it first: a plain file is mapped, not loaded.";

size_t unpacked_limit(size_t packed) {
  const size_t memory = static_cast<size_t>(sysconf(_SC_PHYS_PAGES)) * static_cast<size_t>(sysconf(_SC_PAGESIZE));
  return std::min(std::max(size_t{512} << 20U, 100 * packed), memory / 2);
}

class Inflater {
 public:
  explicit Inflater(Wrapper wrapper) {
    expect(inflateInit2(&stream_, wrapper == Wrapper::gzip ? MAX_WBITS + 16 : -MAX_WBITS) == Z_OK, "zlib starts");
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

struct Free {
  void operator()(std::byte* memory) const { std::free(memory); }
};
using Memory = std::unique_ptr<std::byte, Free>;

// Unlike a vector, realloc moves a large block without a copy and leaves its unused end untouched.
void grow(Memory& memory, size_t capacity, std::string_view name) {
  std::byte* old = memory.release();
  void* grown = std::realloc(old, capacity);
  memory.reset(grown != nullptr ? static_cast<std::byte*>(grown) : old);
  if (grown == nullptr) refuse("{} is too large to unpack in memory.\n  {}", name, unpack_advice);
}

}  // namespace

bool is_gzipped(std::span<const std::byte> bytes) { return as_text(bytes).starts_with("\x1f\x8b"); }

void check_unpacked_size(size_t unpacked, size_t packed, std::string_view name) {
  if (unpacked <= unpacked_limit(packed)) return;
  refuse("{} is too large to unpack in memory: the limit for its {} is {}.\n  {}", name, format_bytes(packed),
         format_bytes(unpacked_limit(packed)), unpack_advice);
}

Inflated inflate_all(std::span<const std::byte> packed, Wrapper wrapper, std::string_view name) {
  const std::string_view kind = wrapper == Wrapper::gzip ? "gzip" : "zip";
  const size_t packed_size = packed.size();
  Inflater inflater(wrapper);
  Memory memory;
  size_t capacity = 0;
  std::span<std::byte> room;
  while (true) {
    if (room.empty()) {
      // The size that a file claims is not to be trusted, so memory follows what has really been unpacked.
      const size_t filled = capacity;
      check_unpacked_size(filled, packed_size, name);
      capacity = std::min(filled + (filled / 2) + (64U << 10U), unpacked_limit(packed_size) + 1);
      grow(memory, capacity, name);
      room = std::span(memory.get(), capacity).subspan(filled);
    }
    const int status = inflater.advance(packed, room);
    if (status == Z_STREAM_END && packed.empty()) break;
    if (status == Z_STREAM_END && wrapper == Wrapper::gzip && is_gzipped(packed)) {
      inflater.start_next_member();
    } else if (status == Z_STREAM_END) {
      refuse("{} has {} after its {} stream. Write or download it again.", name,
             count_of(std::ssize(packed), "stray byte"), kind);
    } else if (status == Z_BUF_ERROR) {
      refuse("{} is cut short: its {} stream has no end. Write or download it again.", name, kind);
    } else if (status != Z_OK) {
      refuse("{} is a damaged {} file: {}. Write or download it again.", name, kind, inflater.problem());
    }
  }
  const std::span<const std::byte> bytes(memory.get(), capacity - room.size());
  return {.memory = std::move(memory), .bytes = bytes};
}

}  // namespace lockstep
