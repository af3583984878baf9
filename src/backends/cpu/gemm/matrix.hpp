#pragma once

#include <algorithm>
#include <cstdint>

namespace lockstep::cpu {

/// The columns of a panel, in the products that lay their matrices out in panels.
inline constexpr int64_t panel_width = 32;

/// Neighbouring rows, columns, terms or elements.
struct Range {
  /// Piece `index` of `total`, cut into pieces of `size`. The last one may be shorter.
  static Range piece(int64_t index, int64_t size, int64_t total) {
    return {index * size, std::min(size, total - (index * size))};
  }

  int64_t first;
  int64_t count;
};

/// Rows of elements that lie side by side.
template <typename Element>
struct Rows {
  Element* operator[](int64_t row) const { return data + (row * step); }
  /// The part that starts at this element.
  Rows from(int64_t row, int64_t column) const { return {(*this)[row] + column, step}; }
  operator Rows<const Element>() const { return {data, step}; }

  Element* data = nullptr;
  int64_t step = 0;  ///< From one row to the next. With 0, all rows are the same.
};

/// A product's left factor. Its elements are read one at a time, so they may lie in any order.
struct LeftFactor {
  const float* data;
  int64_t row_step;
  int64_t depth_step;
};

/// Of the product of [rows, depth] and [depth, columns].
struct ProductSize {
  int64_t rows;
  int64_t depth;
  int64_t columns;
};

/// left · right. A transposed factor lies in memory as its transpose would in row-major order.
struct Product {
  ProductSize size;
  bool left_transposed = false;
  bool right_transposed = false;
};

}  // namespace lockstep::cpu
