#if defined(LOCKSTEP_CPU_COPIES) == defined(HWY_TARGET_TOGGLE)
#ifdef LOCKSTEP_CPU_COPIES
#undef LOCKSTEP_CPU_COPIES
#else
#define LOCKSTEP_CPU_COPIES
#endif

#include "backends/cpu/gemm/matrix.hpp"
#include "backends/cpu/simd/elements-inl.hpp"

// Copies that bring a block of a matrix into the order in which a product reads it.

HWY_BEFORE_NAMESPACE();
namespace lockstep::cpu::HWY_NAMESPACE {

template <typename Element>
HWY_INLINE void copy_row(const Element* from, int64_t count, float* to) {
  for_each_vector(count, [=](int64_t i, auto reach) { reach.store(load(reach, from + i), to + i); });
}

#if HWY_TARGET == HWY_SCALAR
inline constexpr int64_t turned_columns = 1;
HWY_INLINE void turn(Rows<const float> from, Rows<float> to) { *to.data = *from.data; }
#else
inline constexpr int64_t turned_columns = 4;

// Four floats from every fourth row. Shuffles are cheap only within such a quad, so the loads do the rest.
template <typename Tag>
HWY_INLINE hn::Vec<Tag> load_quads(Tag tag, Rows<const float> from) {
  if constexpr (hn::MaxLanes(Tag()) == 4) {
    return hn::LoadU(tag, from.data);
  } else {
    const hn::Half<Tag> half;
    return hn::Combine(tag, load_quads(half, from.from(hn::MaxLanes(half), 0)), load_quads(half, from));
  }
}

// Transposes `lanes` rows of four columns.
HWY_INLINE void turn(Rows<const float> from, Rows<float> to) {
  const auto quads = [=](int64_t row) { return load_quads(Floats(), from.from(row, 0)); };
  const Vector even_low = hn::InterleaveLower(Floats(), quads(0), quads(2));
  const Vector even_high = hn::InterleaveUpper(Floats(), quads(0), quads(2));
  const Vector odd_low = hn::InterleaveLower(Floats(), quads(1), quads(3));
  const Vector odd_high = hn::InterleaveUpper(Floats(), quads(1), quads(3));
  hn::StoreU(hn::InterleaveLower(Floats(), even_low, odd_low), Floats(), to[0]);
  hn::StoreU(hn::InterleaveUpper(Floats(), even_low, odd_low), Floats(), to[1]);
  hn::StoreU(hn::InterleaveLower(Floats(), even_high, odd_high), Floats(), to[2]);
  hn::StoreU(hn::InterleaveUpper(Floats(), even_high, odd_high), Floats(), to[3]);
}
#endif

/// `rows` and `columns` are those of `from`.
inline HWY_FLATTEN void transpose(Rows<const float> from, int64_t rows, int64_t columns, Rows<float> to) {
  const int64_t whole_rows = rows - (rows % lanes);
  const int64_t whole_columns = columns - (columns % turned_columns);
  for (int64_t row = 0; row < whole_rows; row += lanes) {
    for (int64_t column = 0; column < whole_columns; column += turned_columns) {
      turn(from.from(row, column), to.from(column, row));
    }
  }
  for (int64_t row = whole_columns < columns ? 0 : whole_rows; row < rows; ++row) {
    for (int64_t column = row < whole_rows ? whole_columns : 0; column < columns; ++column) {
      to[column][row] = from[row][column];
    }
  }
}

/// `first` holds two values of 16 bits in each float. Widens the lower ones in place, and the upper ones into `second`.
template <Precision Stored>
HWY_INLINE void split_pairs(float* first, float* second, int64_t count) {
  for (int64_t i = 0; i < count; i += lanes) {
    const hn::Vec<Words> pairs = hn::BitCast(Words(), hn::LoadU(Floats(), first + i));
    const auto widen = [](hn::Vec<Words> lower) {
      if constexpr (Stored == Precision::bf16) {
        return hn::BitCast(Floats(), hn::ShiftLeft<16>(lower));
      } else {
        const hn::Vec<Words> bits = lower & hn::Set(Words(), 0xFFFF);
        return widened_f16(hn::DemoteTo(HalfWords(), hn::BitCast(hn::RebindToSigned<Floats>(), bits)));
      }
    };
    hn::StoreU(widen(pairs), Floats(), first + i);
    hn::StoreU(widen(hn::ShiftRight<16>(pairs)), Floats(), second + i);
  }
}

}  // namespace lockstep::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
