#pragma once

#include <bit>
#include <cstddef>
#include <optional>
#include <span>
#include <string_view>

namespace lockstep {

/// A kind of number in a file.
struct ElementType {
  std::string_view code;  ///< NumPy's: a letter for the kind, then the size in bytes, as in "f4".
  size_t size;
  std::endian byte_order;
  /// Converts elements that lie `stride` bytes apart, at any alignment.
  void (*decode)(const std::byte* first, size_t stride, std::span<float> into);
  /// Likewise, without rounding an id or a label.
  void (*decode_doubles)(const std::byte* first, size_t stride, std::span<double> into);
};

/// Knows booleans, and every size of integer and float.
std::optional<ElementType> find_element_type(std::string_view code, std::endian byte_order);

}  // namespace lockstep
