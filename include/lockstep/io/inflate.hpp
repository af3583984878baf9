#pragma once

#include <cstddef>
#include <memory>
#include <span>
#include <string_view>

namespace lockstep {

enum class Wrapper { none, gzip };

struct Inflated {
  std::shared_ptr<const void> memory;
  std::span<const std::byte> bytes;
};

bool is_gzipped(std::span<const std::byte> bytes);

/// Refuses to unpack `packed` bytes to more than 512 MiB or 100 times their size, whichever is more, or to more than
/// half of the machine's memory.
void check_unpacked_size(size_t unpacked, size_t packed, std::string_view name);

/// Unpacks a deflate stream, or one or more gzip members. `name` is for messages.
Inflated inflate_all(std::span<const std::byte> packed, Wrapper wrapper, std::string_view name);

}  // namespace lockstep
