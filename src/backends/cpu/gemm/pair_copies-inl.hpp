#if defined(LOCKSTEP_CPU_PAIR_COPIES) == defined(HWY_TARGET_TOGGLE)
#ifdef LOCKSTEP_CPU_PAIR_COPIES
#undef LOCKSTEP_CPU_PAIR_COPIES
#else
#define LOCKSTEP_CPU_PAIR_COPIES
#endif

#include <span>

#include "backends/cpu/gemm/amx.hpp"
#include "backends/cpu/gemm/copies-inl.hpp"
#include "backends/cpu/gemm/pair_product.hpp"
#include "backends/cpu/simd/elements-inl.hpp"

// Copies that round a block of a factor to bf16, and put neighbours in depth into one word. They fill the depth up with
// zeros to a multiple of `amx_pairs`. What lies past a block's other edge reaches only the excess of a tile of sums.

HWY_BEFORE_NAMESPACE();
namespace lockstep::cpu::HWY_NAMESPACE {

/// A window's pieces can be so short that a call of `memcpy` would take longer than the copy.
HWY_INLINE void copy_halves(const Bf16* from, int64_t count, Bf16* to) {
#if HWY_MEM_OPS_MIGHT_FAULT
  std::memcpy(to, from, count * sizeof(Bf16));
#else
  const hn::ScalableTag<uint16_t> tag;
  constexpr int64_t halves = hn::MaxLanes(decltype(tag)());
  for (; count > halves; count -= halves, from += halves, to += halves) {
    hn::StoreU(hn::LoadU(tag, &from->bits), tag, &to->bits);
  }
  const auto rest = hn::FirstN(tag, count);
  hn::BlendedStore(hn::MaskedLoad(rest, tag, &from->bits), rest, tag, &to->bits);
#endif
}

/// Reads some rows of a factor in turn, and the same range of each.
class RowReader {
 public:
  RowReader(const FactorRows& rows, Elements data, Range which, Range within)
      : starts_(rows.starts, which.first),
        pieces_(rows.pieces),
        data_(data),
        remaining_(which.count),
        skipped_(within.first),
        length_(within.count) {
    for (; !pieces_.empty() && skipped_ >= pieces_.front().count; pieces_ = pieces_.subspan(1)) {
      skipped_ -= pieces_.front().count;
    }
  }

  HWY_INLINE void copy_next(Bf16* to) {
    for_each_piece([&](Elements piece, int64_t count) {
      if (piece.precision == Precision::bf16) {
        copy_halves(static_cast<const Bf16*>(piece.data), count, to);
      } else {
        convert({piece.data, Precision::fp32}, {to, Precision::bf16}, count);
      }
      to += count;
    });
  }

  /// Where the next row lies if it needs no copy, and otherwise `spare`. Past the last row come zeros.
  HWY_INLINE const Bf16* next(Bf16* spare) {
    const Bf16* row = spare;
    if (remaining_ <= 0) {
      std::memset(static_cast<void*>(spare), 0, length_ * sizeof(Bf16));
    } else if (data_.precision == Precision::bf16 && is_one_piece()) {
      for_each_piece([&](Elements piece, int64_t /*count*/) { row = static_cast<const Bf16*>(piece.data); });
    } else {
      copy_next(spare);
    }
    return row;
  }

  /// Rows of several pieces are windows, which mostly cover what their neighbours have fetched.
  HWY_INLINE void prefetch_next() {
    if (remaining_ > 0 && is_one_piece()) for_each_piece([](Elements piece, int64_t count) { prefetch(piece, count); });
  }

 private:
  bool is_one_piece() const { return pieces_.front().count - skipped_ >= length_; }

  template <typename Visit>
  HWY_INLINE void for_each_piece(Visit visit) {
    const Elements row = data_.from(starts_.next());
    --remaining_;
    const Range* piece = pieces_.data();
    for (int64_t rest = length_, skipped = skipped_; rest > 0; ++piece, skipped = 0) {
      const int64_t count = std::min(piece->count - skipped, rest);
      visit(row.from(piece->first + skipped), count);
      rest -= count;
    }
  }

  RowCursor starts_;
  std::span<const Range> pieces_;
  Elements data_;
  int64_t remaining_;
  int64_t skipped_;  ///< Of the first piece.
  int64_t length_;
};

/// Some lines of a factor, over some of the depth.
struct FactorBlock {
  /// For either copy, with lines in whole panels.
  static int64_t spare_floats(int64_t most_lines, int64_t pairs) {
    return std::max((amx_pairs + 1) * most_lines, lanes * pairs);
  }

  /// A row of pairs for each line.
  HWY_NOINLINE HWY_FLATTEN void copy_to_strips(Rows<float> strips, float* spare) const {
    if (rows.along_depth) {
      RowReader reader(rows, data, lines, terms);
      for (int64_t line = 0; line < lines.count; ++line) pair_along(reader, strips[line]);
      return;
    }
    const Rows<float> across{spare, round_up(lines.count, panel_width)};
    pair_across(
        across[amx_pairs], [=](int64_t pair, int64_t line) { return across[pair % amx_pairs] + line; },
        [=](int64_t first_pair) { transpose(across, amx_pairs, across.step, strips.from(0, first_pair)); });
  }

  /// Row-major panels of [pairs, `panel_width` lines].
  HWY_NOINLINE HWY_FLATTEN void copy_to_panels(Rows<float> panels, float* spare) const {
    const auto place = [=](int64_t pair, uint64_t line) {
      return panels[line / panel_width] + (pair * panel_width) + (line % panel_width);
    };
    if (!rows.along_depth) return pair_across(spare, place, [](int64_t /*first_pair*/) {});
    RowReader reader(rows, data, lines, terms);
    const Rows<float> along{spare, pairs_in(terms.count)};
    for (int64_t first = 0; first < lines.count; first += lanes) {
      for (int64_t i = 0; i < std::min(lanes, lines.count - first); ++i) pair_along(reader, along[i]);
      transpose(along, lanes, along.step, {place(0, first), panel_width});
    }
  }

  const FactorRows& rows;
  Elements data;
  Range lines;
  Range terms;

 private:
  HWY_INLINE void pair_along(RowReader& reader, float* to) const {
    const int64_t pairs = pairs_in(terms.count);
    for (int64_t pair = pairs - amx_pairs; pair < pairs && pairs > 0; pair += lanes) {
      hn::Store(zeros(), Floats(), to + pair);
    }
    reader.copy_next(reinterpret_cast<Bf16*>(to));
  }

  // `place(pair, line)` says where a vector of words goes, and `done(first pair)` follows each `amx_pairs` pairs.
  // `spare` has room for a word of each line.
  template <typename Place, typename Done>
  HWY_INLINE void pair_across(float* spare, Place place, Done done) const {
    // The processor does not foresee short runs that lie far apart.
    constexpr int64_t rows_ahead = 8;
    RowReader ahead(rows, data, {terms.first + rows_ahead, terms.count - rows_ahead}, lines);
    RowReader reader(rows, data, terms, lines);
    const int64_t count = lines.count;
    for (int64_t first = 0; first < pairs_in(terms.count); first += amx_pairs) {
      for (int64_t pair = first; pair < first + amx_pairs; ++pair) {
        ahead.prefetch_next();
        ahead.prefetch_next();
        const Bf16* low = reader.next(reinterpret_cast<Bf16*>(spare));
        const Bf16* high = reader.next(reinterpret_cast<Bf16*>(spare) + round_up(count, lanes));
        for_each_vector(count, [=](int64_t line, auto reach) {
          const auto bits = [&](const Bf16* row) { return hn::BitCast(Words(), load(reach, row + line)); };
          hn::Store(hn::BitCast(Floats(), hn::ShiftRight<16>(bits(low)) | bits(high)), Floats(), place(pair, line));
        });
      }
      done(first);
    }
  }
};

}  // namespace lockstep::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
