#include "lockstep/core/hash.hpp"

#include <fmt/core.h>
#include <xxhash.h>

namespace lockstep {

uint64_t hash_bytes(std::span<const std::byte> bytes, uint64_t seed) {
  return XXH3_64bits_withSeed(bytes.data(), bytes.size(), seed);
}

std::string to_hex(uint64_t hash) { return fmt::format("{:016x}", hash); }

}  // namespace lockstep
