#if defined(LOCKSTEP_CPU_CHANNEL_SUMS) == defined(HWY_TARGET_TOGGLE)
#ifdef LOCKSTEP_CPU_CHANNEL_SUMS
#undef LOCKSTEP_CPU_CHANNEL_SUMS
#else
#define LOCKSTEP_CPU_CHANNEL_SUMS
#endif

#include "backends/cpu/simd/elements-inl.hpp"
#include "backends/cpu/threads.hpp"

// Sums over each channel of a tensor: as floats within fixed blocks of rows, and as doubles across the blocks. So
// they depend on neither the threads nor the size of the batch for their accuracy.

HWY_BEFORE_NAMESPACE();
namespace lockstep::cpu::HWY_NAMESPACE {

/// Two sums over one column of a block.
struct BlockSums {
  double first;
  double second;
  int64_t rows;
  int64_t first_index;  ///< Of the element at its top.
};

/// A tensor as a matrix in which a channel has some columns side by side: one, unless the tensor is [n, c, l].
struct ChannelMatrix {
  static constexpr int64_t block_rows = 128;

  explicit ChannelMatrix(const Shape& x)
      : layout(x.size() == 4 ? Layout::channels_last : Layout::row_major),
        channels(x[1]),
        columns_each(x.size() == 3 ? x[2] : 1),
        columns(channels * columns_each),
        rows(element_count(x) / columns),
        blocks(divide_up(rows, block_rows)) {}

  /// Of one channel.
  int64_t values() const { return rows * columns_each; }
  int64_t sum_floats() const { return 2 * blocks * columns; }
  int64_t rows_in(int64_t block) const { return std::min(block_rows, rows - (block * block_rows)); }

  void fill(float* by_column, int64_t channel, double value) const {
    std::fill_n(by_column + (channel * columns_each), columns_each, static_cast<float>(value));
  }

  /// Calls `visit(index, column, reach)`, on all threads.
  template <typename Visit>
  HWY_INLINE void for_each_vector_of_columns(const Visit& visit) const {
    parallel_for(rows, items_per_chunk(columns), [&](int64_t begin, int64_t end) {
      // Copies, which no store can alias, stay in registers.
      const Visit own = visit;
      const int64_t width = columns;
      for (int64_t row = begin; row < end; ++row) {
        for_each_vector(width, [&](int64_t column, auto reach) { own((row * width) + column, column, reach); });
      }
    });
  }

  /// Visits what `sum_blocks` left for a channel.
  template <typename Visit>
  void for_each_sum(const float* sums, int64_t channel, Visit visit) const {
    for (int64_t block = 0; block < blocks; ++block) {
      for (int64_t column = channel * columns_each; column < (channel + 1) * columns_each; ++column) {
        const float* first = sums + (2 * block * columns) + column;
        visit(BlockSums{first[0], first[columns], rows_in(block), (block * block_rows * columns) + column});
      }
    }
  }

  Layout layout;
  int64_t channels;
  int64_t columns_each;
  int64_t columns;
  int64_t rows;
  int64_t blocks;
};

/// `terms_for(reach, column, index of the block's first row)` gives a function `(index, first, second)`, which adds an
/// element's terms to the two sums. `sums` has room for `sum_floats()`.
template <typename TermsFor>
void sum_blocks(const ChannelMatrix& matrix, float* sums, const TermsFor& terms_for) {
  // So many rows are read side by side, which the prefetcher can still follow.
  constexpr int64_t strip_rows = 8;
  parallel_for_each(matrix.blocks, ChannelMatrix::block_rows * matrix.columns, [&](int64_t block) {
    const int64_t columns = matrix.columns;
    const int64_t begin = block * ChannelMatrix::block_rows * columns;
    const int64_t end = begin + (matrix.rows_in(block) * columns);
    float* own = sums + (2 * block * columns);
    std::fill_n(own, 2 * columns, 0.0F);
    for (int64_t strip = begin; strip < end; strip += strip_rows * columns) {
      const int64_t strip_end = std::min(end, strip + (strip_rows * columns));
      for_each_vector(columns, [&](int64_t column, auto reach) {
        const auto add_terms = terms_for(reach, column, begin);
        Vector first = zeros();
        Vector second = zeros();
        for (int64_t index = strip + column; index < strip_end; index += columns) add_terms(index, first, second);
        reach.store(reach.load(own + column) + first, own + column);
        reach.store(reach.load(own + columns + column) + second, own + columns + column);
      });
    }
  });
}

}  // namespace lockstep::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
