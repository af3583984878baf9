#if defined(LOCKSTEP_CPU_BLOCKS) == defined(HWY_TARGET_TOGGLE)
#ifdef LOCKSTEP_CPU_BLOCKS
#undef LOCKSTEP_CPU_BLOCKS
#else
#define LOCKSTEP_CPU_BLOCKS
#endif

#include <hwy/cache_control.h>

#include <algorithm>
#include <utility>

#include "backends/cpu/gemm/copies-inl.hpp"
#include "backends/cpu/gemm/tile-inl.hpp"
#include "lockstep/core/tensor_type.hpp"

// One thread's part of a large product, after Goto and van de Geijn. A block of the right factor is copied into panels
// of a tile's width, and stays in the second-level cache. Each strip of the left factor, of a tile's height, is copied
// in turn and stays in the first while the panels stream past. The depth is cut the same way whatever the part, so
// neither threads nor cache sizes change a bit of the result.

HWY_BEFORE_NAMESPACE();
namespace lockstep::cpu::HWY_NAMESPACE {

inline constexpr int64_t block_depth = 256;
/// The spare line keeps panels in different cache sets, and takes what a vector writes past a strip's end.
inline constexpr int64_t panel_floats = (block_depth * tile_columns) + line_floats;
inline constexpr int64_t strip_floats = (block_depth * tile_rows) + line_floats;
/// Strips of a transposed factor share cache lines, so they are copied this many at a time.
inline constexpr int64_t strips_per_copy = 8;

struct Factor {
  /// `length` is that of a stored row.
  static Factor of(Elements elements, int64_t length, bool transposed) {
    return {{elements.fp32(), in_floats(length, elements.precision)}, transposed, elements.precision};
  }
  static int64_t in_floats(int64_t count, Precision precision) {
    return precision == Precision::fp32 ? count : count / 2;
  }

  /// In the product's terms: [rows, depth] on the left, and [depth, columns] on the right.
  Factor from(int64_t row, int64_t column) const {
    if (transposed) std::swap(row, column);
    return {stored.from(row, in_floats(column, precision)), transposed, precision};
  }

  Rows<const float> stored;  ///< Values of 16 bits are seen in pairs, which no block cuts apart.
  bool transposed;
  Precision precision;
};

/// The stored rows of the right factor's next block. Each tile fetches one, so that the block's copy finds it in the
/// cache. With few rows on the left, waiting for memory would be a tenth of the product's time.
struct Upcoming {
  /// Null while it is too early: what is fetched long before its use would be pushed out again.
  const float* take() {
    --tiles_left;
    return tiles_left >= 0 && tiles_left < count ? rows[count - 1 - tiles_left] : nullptr;
  }

  Rows<const float> rows;
  int64_t count = 0;
  int64_t tiles_left = 0;  ///< In the present block.
};

/// The size of the fewest equal pieces that make up `total`, given that it is a multiple of `unit` up to `largest`.
constexpr int64_t piece_size(int64_t total, int64_t largest, int64_t unit) {
  return round_up(divide_up(total, divide_up(total, largest)), unit);
}

class BlockedProduct {
 public:
  static int64_t scratch_floats(int64_t block_columns) {
    return (strips_per_copy * strip_floats) + (block_columns / tile_columns * panel_floats);
  }

  BlockedProduct(int64_t block_columns, float* scratch)
      : block_columns_(block_columns), strips_(scratch), panels_(scratch + (strips_per_copy * strip_floats)) {}

  /// result = left · right + bias, which may be null. `finish(first element, count)` is called for each run of the
  /// result that is complete, while it is still in the cache.
  template <typename Finish>
  void run(Factor left, Factor right, const float* bias, ProductSize size, Rows<float> result, const Finish& finish) {
    const int64_t depth_step = piece_size(size.depth, block_depth, line_floats);
    const int64_t column_step = piece_size(size.columns, block_columns_, tile_columns);
    for (int64_t column = 0; column < size.columns; column += column_step) {
      columns_ = std::min(column_step, size.columns - column);
      const Rows<const float> biases{bias == nullptr ? nullptr : bias + column, 0};
      for (int64_t done = 0; done < size.depth; done += depth_step) {
        depth_ = std::min(depth_step, size.depth - done);
        copy_panels(right.from(done, column));
        const bool is_deepest = done + depth_ == size.depth;
        look_ahead(right, size, is_deepest ? 0 : done + depth_, is_deepest ? column + columns_ : column);
        for (int64_t row = 0, rows = 0, strip = 0; row < size.rows;
             row += rows, strip = (strip + 1) % strips_per_copy) {
          rows = next_tile_rows(size.rows - row);
          const Rows<float> sums = result.from(row, column);
          add_strip(left.from(row, done), size.rows - row, strip, done == 0 ? biases : sums, sums);
          for (int64_t i = 0; i < rows && is_deepest; ++i) finish(sums[i], columns_);
        }
      }
    }
  }

 private:
  void look_ahead(Factor right, ProductSize size, int64_t done, int64_t column) {
    upcoming_ = {};
    if (column == size.columns) return;
    const int64_t tiles = divide_up(size.rows, tile_rows) * divide_up(columns_, tile_columns);
    const int64_t rows =
        right.transposed ? std::min(columns_, size.columns - column) : std::min(depth_, size.depth - done);
    upcoming_ = {.rows = right.from(done, column).stored, .count = std::min(rows, tiles), .tiles_left = tiles};
  }

  void copy_panels(Factor right) const {
    if (right.precision == Precision::bf16) return copy_panels<Precision::bf16, Bf16>(right);
    if (right.precision == Precision::fp16) return copy_panels<Precision::fp16, F16>(right);
    copy_panels<Precision::fp32, float>(right);
  }

  template <Precision Stored, typename Element>
  HWY_NOINLINE HWY_FLATTEN void copy_panels(Factor right) const {
    if (right.transposed) {
      for (int64_t column = 0; column < columns_; column += tile_columns) {
        const Rows<const float> from = right.stored.from(column, 0);
        const int64_t columns = std::min(tile_columns, columns_ - column);
        const Rows<float> panel = panel_at(column);
        if constexpr (Stored == Precision::fp32) {
          transpose(from, columns, depth_, panel);
        } else {
          // Pairs take half the shuffles. They land in every other row.
          transpose(from, columns, depth_ / 2, {panel.data, 2 * panel.step});
          for (int64_t i = 0; i < depth_; i += 2) split_pairs<Stored>(panel[i], panel[i + 1], tile_columns);
        }
      }
      return;
    }
    // Several rows at a time, so that a panel is written in longer runs. The processor does not foresee the next rows.
    constexpr int64_t group = 8;
    for (int64_t first = 0, depth = depth_, columns = columns_; first < depth; first += group) {
      const int64_t rows = std::min(group, depth - first);
      for (int64_t column = 0; column < columns; column += tile_columns) {
        const Rows<const float> from = right.stored.from(first, Factor::in_floats(column, Stored));
        const auto row = [from](int64_t i) { return reinterpret_cast<const Element*>(from[i]); };
        const Rows<float> to = panel_at(column).from(first, 0);
        if (first + (2 * group) <= depth) prefetch_tile(from.from(group, 0), group);
        if (column + tile_columns <= columns) {
          for (int64_t i = 0; i < rows; ++i) copy_row(row(i), tile_columns, to[i]);
        } else {
          for (int64_t i = 0; i < rows; ++i) copy_row(row(i), columns - column, to[i]);
        }
      }
    }
  }

  // A strip holds `tile_rows` floats for each step of the depth. A vector's excess is overwritten by the next step.
  HWY_NOINLINE HWY_FLATTEN void copy_transposed_strips(Rows<const float> left, int64_t remaining) const {
    constexpr int64_t reach = round_up(tile_rows, lanes);
    constexpr int64_t steps_ahead = 16;
    const bool whole = remaining > (strips_per_copy * tile_rows) + std::max(reach - tile_rows, band_rows);
    float* const strips = strips_;
    for (int64_t i = 0, depth = depth_; i < depth; ++i) {
      float* to = strips + (i * tile_rows);
      if (whole) {
        const float* ahead = left[std::min(i + steps_ahead, depth - 1)];
        for (int64_t row = 0; row <= strips_per_copy * tile_rows; row += line_floats) hwy::Prefetch(ahead + row);
        HWY_UNROLL(8)
        for (int64_t strip = 0; strip < strips_per_copy; ++strip) {
          copy_row(left[i] + (strip * tile_rows), reach, to + (strip * strip_floats));
        }
        continue;
      }
      for (int64_t strip = 0, row = 0; strip < strips_per_copy && row < remaining; ++strip) {
        copy_row(left[i] + row, std::min(reach, remaining - row), to + (strip * strip_floats));
        row += next_tile_rows(remaining - row);
      }
    }
  }

  // `remaining` counts the rows from this strip's first on.
  HWY_NOINLINE void add_strip(Factor left, int64_t remaining, int64_t strip, Rows<const float> addend,
                              Rows<float> result) {
    const int64_t rows = next_tile_rows(remaining);
    if (!left.transposed) {
      for (int64_t row = 0; row < rows; ++row) copy_row(left.stored[row], depth_, strips_ + (row * block_depth));
    } else if (strip == 0) {
      copy_transposed_strips(left.stored, remaining);
    }
    const float* copy = left.transposed ? strips_ + (strip * strip_floats) : strips_;
    const int64_t rows_ahead = left.transposed ? 0 : std::min(tile_rows, remaining - rows);

    for (int64_t column = 0; column < columns_; column += tile_columns) {
      if (column < depth_) prefetch_tile(left.stored.from(rows, column), rows_ahead);
      const Rows<float> tile = result.from(0, column);
      prefetch_tile(tile, rows);
      const Rows<const float> added = addend.data == nullptr ? addend : addend.from(0, column);
      const int64_t columns = std::min(tile_columns, columns_ - column);
      const Copies copies{copy, left.transposed, rows, panel_at(column).data, depth_, upcoming_.take()};
      if (columns == tile_columns && rows % band_rows == 0) {
        multiply(copies, added, tile);
      } else {
        multiply_edge(copies, columns, added, tile);
      }
    }
  }

  struct Copies {
    const float* strip;
    bool transposed;
    int64_t rows;
    const float* panel;
    int64_t depth;
    const float* upcoming;
  };

  static HWY_NOINLINE HWY_FLATTEN void multiply(const Copies& copies, Rows<const float> addend, Rows<float> tile) {
    const Rows<const float> panel{copies.panel, tile_columns};
    with_tile_height(copies.rows, [&](auto height) {
      if (copies.transposed) {
        multiply_tile<height>({copies.strip, 1, tile_rows}, panel, copies.depth, addend, tile, copies.upcoming);
      } else {
        multiply_tile<height>({copies.strip, block_depth, 1}, panel, copies.depth, addend, tile, copies.upcoming);
      }
    });
  }

  // For a tile that reaches past the result. What lies past the ends of the copies reaches only that excess.
  static HWY_NOINLINE void multiply_edge(const Copies& copies, int64_t columns, Rows<const float> addend,
                                         Rows<float> tile) {
    std::array<float, tile_rows * tile_columns> buffer;
    const Rows<float> whole{buffer.data(), tile_columns};
    multiply(copies, {}, whole);
    for (int64_t row = 0; row < copies.rows; ++row) {
      for (int64_t i = 0; i < columns; ++i)
        tile[row][i] = whole[row][i] + (addend.data == nullptr ? 0 : addend[row][i]);
    }
  }

  static HWY_INLINE void prefetch_tile(Rows<const float> tile, int64_t rows) {
    for (int64_t row = 0; row < rows; ++row) {
      for (int64_t i = 0; i < tile_columns; i += line_floats) hwy::Prefetch(tile[row] + i);
    }
  }

  Rows<float> panel_at(int64_t column) const {
    return {panels_ + (column / tile_columns * panel_floats), tile_columns};
  }

  int64_t block_columns_;
  float* strips_;
  float* panels_;
  Upcoming upcoming_;
  int64_t depth_ = 0;    ///< Of the present block.
  int64_t columns_ = 0;  ///< Likewise.
};

}  // namespace lockstep::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
