#if defined(LOCKSTEP_CPU_ATTENTION_HEAD) == defined(HWY_TARGET_TOGGLE)
#ifdef LOCKSTEP_CPU_ATTENTION_HEAD
#undef LOCKSTEP_CPU_ATTENTION_HEAD
#else
#define LOCKSTEP_CPU_ATTENTION_HEAD
#endif

#include <algorithm>
#include <cmath>
#include <cstring>

#include "backends/cpu/gemm/copies-inl.hpp"
#include "backends/cpu/gemm/tile-inl.hpp"
#include "backends/cpu/simd/dropout-inl.hpp"
#include "backends/cpu/simd/elements-inl.hpp"
#include "backends/cpu/simd/rows-inl.hpp"
#include "lockstep/ops/attention_layout.hpp"

// One head's attention, a block of scores at a time. A block has a row for each key and a lane for each query, so a
// softmax needs no sum across lanes, and the weights already lie as the next product wants them.
// All matrices here have room for whole tiles. What lies in the spare room reaches only a result's spare room.

HWY_BEFORE_NAMESPACE();
namespace lockstep::cpu::HWY_NAMESPACE {

inline constexpr int64_t block_queries = 32;
inline constexpr int64_t block_keys = 64;
static_assert(block_keys >= 2 * block_queries, "each query sees a key of its first block");

/// A head's sizes, and its thread's scratch memory.
class Head {
 public:
  Head(const ops::AttentionLayout& layout, float* scratch)
      : longest(layout.longest), width(layout.head_width), scale(layout.scale), scratch_(scratch) {}

  /// A row of the head's width for each token.
  Rows<float> take_tokens(int64_t count) { return take(round_up(count, block_queries), round_up(width, tile_columns)); }
  /// Rows with a lane for each query of a block.
  Rows<float> take_lanes(int64_t rows) { return take(round_up(rows, band_rows), block_queries); }
  int64_t floats_taken() const { return taken_; }

  int64_t longest;
  int64_t width;
  float scale;

 private:
  Rows<float> take(int64_t rows, int64_t step) {
    const Rows<float> result{scratch_ == nullptr ? nullptr : scratch_ + taken_, step};
    taken_ += rows * step;
    return result;
  }

  float* scratch_;
  int64_t taken_ = 0;
};

/// Which scores a block holds.
struct ScoreBlock {
  /// The queries from `first` on, in a sequence of `length`.
  ScoreBlock(const ops::AttentionOptions& options, int64_t length, int64_t first)
      : tokens(length),
        first_query(first),
        queries(std::min(block_queries, length - first)),
        causal(options.causal),
        window(options.window > 0 ? options.window : length + block_queries),
        first_key(std::max<int64_t>(first - window + 1, 0) / block_queries * block_queries) {}

  /// Of the queries from `lane` on, those that do not see the key in `row` get −∞.
  HWY_INLINE Vector masked(Vector scores, int64_t row, int64_t lane) const {
    if (!hides_some) return scores;
    const int64_t before = first_key + row - first_query - lane;
    if (before > 0) scores = hn::IfThenElse(hn::FirstN(Floats(), std::min(before, lanes)), splat(-infinity), scores);
    if (HWY_LIKELY(before + window >= lanes)) return scores;
    return hn::IfThenElse(hn::FirstN(Floats(), std::max<int64_t>(before + window, 0)), scores, splat(-infinity));
  }
  int64_t mask_index(int64_t row, int64_t lane) const { return ((first_query + lane) * tokens) + first_key + row; }

  int64_t tokens;
  int64_t first_query;
  int64_t queries;
  bool causal;
  int64_t window;
  int64_t first_key;  ///< A multiple of `block_queries`, so that only the last block of a sequence ends inside a tile.
  int64_t keys = 0;
  bool hides_some = false;  ///< Only blocks on the diagonal or at a window's edge do.
};

/// Visits the blocks of a run of queries, but none that is wholly masked.
template <typename Visit>
HWY_INLINE void for_each_key_block(ScoreBlock block, const Visit& visit) {
  const int64_t seen = block.causal ? block.first_query + block.queries : block.tokens;
  for (; block.first_key < seen; block.first_key += block_keys) {
    block.keys = std::min(block_keys, seen - block.first_key);
    block.hides_some = block.causal && (block.first_key + block.keys > block.first_query ||
                                        block.first_key + block.window < block.first_query + block_queries);
    visit(block);
  }
}

HWY_INLINE void multiply_tiles(LeftFactor left, Rows<const float> right, ProductSize size, bool adds,
                               Rows<float> result) {
  for (int64_t row = 0, rows = 0; row < size.rows; row += rows, left.data += rows * left.row_step) {
    rows = next_tile_rows(size.rows - row);
    with_tile_height(rows, [&](auto height) __attribute__((always_inline)) {
      for (int64_t column = 0; column < size.columns; column += tile_columns) {
        const Rows<float> tile = result.from(row, column);
        multiply_tile<height>(left, right.from(0, column), size.depth, adds ? tile : Rows<float>(), tile);
      }
    });
  }
}

/// scores [keys, queries] = tokens [keys, width] · lanes [width, queries]
inline HWY_NOINLINE HWY_FLATTEN void take_scores(Rows<const float> tokens, const float* by_lane, ProductSize size,
                                                 float* scores) {
  multiply_tiles({tokens.data, tokens.step, 1}, {by_lane, block_queries}, size, false, {scores, block_queries});
}

/// sums [width, queries] += tokens [keys, width]ᵀ · weights [keys, queries]
inline HWY_NOINLINE HWY_FLATTEN void add_for_queries(Rows<const float> tokens, const float* weights, ProductSize size,
                                                     float* sums) {
  multiply_tiles({tokens.data, 1, tokens.step}, {weights, block_queries}, size, true, {sums, block_queries});
}

/// sums [keys, width] += weights [keys, queries] · tokens [queries, width]
inline HWY_NOINLINE HWY_FLATTEN void add_for_keys(const float* weights, Rows<const float> tokens, ProductSize size,
                                                  Rows<float> sums) {
  multiply_tiles({weights, block_queries, 1}, tokens, size, true, sums);
}

HWY_INLINE void scale_rows(Rows<float> matrix, int64_t rows, int64_t columns, float factor) {
  for (int64_t row = 0; row < rows; ++row) {
    for (int64_t i = 0; i < columns; i += lanes) {
      hn::StoreU(hn::LoadU(Floats(), matrix[row] + i) * splat(factor), Floats(), matrix[row] + i);
    }
  }
}

/// A head's columns of one of the op's tensors, with a row for each token.
struct HeadColumns {
  Elements row(int64_t token) const { return first.from(token * step); }
  /// For a tensor in fp32.
  Rows<float> floats() const { return {static_cast<float*>(first.data), step}; }

  void read(int64_t first_token, int64_t count, int64_t width, Rows<float> to) const {
    for (int64_t i = 0; i < count; ++i) convert(row(first_token + i), {to[i]}, width);
  }
  void write(Rows<float> from, int64_t count, int64_t width) const {
    for (int64_t i = 0; i < count; ++i) convert({from[i]}, row(i), width);
  }
  void clear(int64_t begin, int64_t end, int64_t width) const {
    for (int64_t i = begin; i < end; ++i) std::memset(row(i).data, 0, first.bytes_of(width));
  }

  Elements first;
  int64_t step;
};

struct Projections {
  HeadColumns queries;
  HeadColumns keys;
  HeadColumns values;
};

}  // namespace lockstep::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
