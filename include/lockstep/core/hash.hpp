#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <string>

namespace lockstep {

/// XXH3, 64 bits. Pass an earlier hash as `seed` to chain several pieces.
uint64_t hash_bytes(std::span<const std::byte> bytes, uint64_t seed = 0);

/// `hash_bytes` of bytes that come in pieces.
class Hasher {
 public:
  Hasher();
  void add(std::span<const std::byte> bytes);
  uint64_t hash() const;

 private:
  std::shared_ptr<void> state_;
};

/// Sixteen hexadecimal digits.
std::string to_hex(uint64_t hash);

}  // namespace lockstep
