#include "lockstep/core/hash.hpp"

#include <fmt/core.h>
#include <xxhash.h>

#include <new>

namespace lockstep {

uint64_t hash_bytes(std::span<const std::byte> bytes, uint64_t seed) {
  return XXH3_64bits_withSeed(bytes.data(), bytes.size(), seed);
}

Hasher::Hasher() : state_(XXH3_createState(), XXH3_freeState) {
  if (XXH3_64bits_reset(static_cast<XXH3_state_t*>(state_.get())) != XXH_OK) throw std::bad_alloc();
}

void Hasher::add(std::span<const std::byte> bytes) {
  XXH3_64bits_update(static_cast<XXH3_state_t*>(state_.get()), bytes.data(), bytes.size());
}

uint64_t Hasher::hash() const { return XXH3_64bits_digest(static_cast<const XXH3_state_t*>(state_.get())); }

std::string to_hex(uint64_t hash) { return fmt::format("{:016x}", hash); }

}  // namespace lockstep
