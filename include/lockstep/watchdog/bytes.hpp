#pragma once

// Plain structs as the bytes that travel between ranks. All ranks run the same executable, so they agree on layout.

#include <algorithm>
#include <array>
#include <optional>
#include <string>
#include <string_view>
#include <type_traits>

namespace lockstep {

template <typename Plain>
std::string encode(const Plain& value, std::string_view tail = {}) {
  static_assert(std::is_trivially_copyable_v<Plain>);
  return std::string(reinterpret_cast<const char*>(&value), sizeof value).append(tail);
}

/// Takes a value off the front of `bytes`, which keeps the tail. None if there are too few.
template <typename Plain>
std::optional<Plain> decode(std::string_view& bytes) {
  if (bytes.size() < sizeof(Plain)) return std::nullopt;
  Plain value;
  bytes.copy(reinterpret_cast<char*>(&value), sizeof value);
  bytes.remove_prefix(sizeof value);
  return value;
}

/// Text within a plain struct. What does not fit is cut off.
template <size_t Capacity>
class ShortText {
 public:
  ShortText() = default;
  explicit ShortText(std::string_view text) { assign(text); }

  void assign(std::string_view text) { size_ = static_cast<unsigned char>(text.copy(letters_.data(), Capacity)); }
  std::string_view view() const { return {letters_.data(), std::min<size_t>(size_, Capacity)}; }

 private:
  static_assert(Capacity < 256);
  unsigned char size_ = 0;
  std::array<char, Capacity> letters_{};
};

}  // namespace lockstep
