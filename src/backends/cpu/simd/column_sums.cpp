#include "backends/cpu/simd/column_sums.hpp"

#include <algorithm>

#include "backends/cpu/threads.hpp"
#include "lockstep/core/tensor_type.hpp"

// clang-format off
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/simd/column_sums.cpp"
#include <hwy/foreach_target.h>
#include "backends/cpu/simd/elements-inl.hpp"
// clang-format on

HWY_BEFORE_NAMESPACE();
namespace lockstep::cpu::HWY_NAMESPACE {

// Four rows at a time: more of them, a power of two apart, would evict each other from the cache.
void sum_rows(Elements rows, int64_t count, int64_t step, int64_t columns, float* sums) {
  std::fill_n(sums, columns, 0.0F);
  for (; count >= 4; count -= 4, rows = rows.from(4 * step)) {
    for_each_vector(columns, [=](int64_t i, auto reach) {
      const auto row = [&](int64_t index) { return load(reach, rows, (index * step) + i); };
      reach.store(reach.load(sums + i) + ((row(0) + row(1)) + (row(2) + row(3))), sums + i);
    });
  }
  for (; count > 0; --count, rows = rows.from(step)) {
    for_each_vector(columns,
                    [=](int64_t i, auto reach) { reach.store(reach.load(sums + i) + load(reach, rows, i), sums + i); });
  }
}

}  // namespace lockstep::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace lockstep::cpu {
namespace {

constexpr int64_t branches = 64;

}  // namespace

HWY_EXPORT(sum_rows);

int64_t column_sums_scratch(int64_t rows, int64_t columns) {
  const int64_t nodes = divide_up(rows, branches);
  return nodes == 1 ? 0 : (nodes * columns) + column_sums_scratch(nodes, columns);
}

// Each level of the tree follows the one below it in `scratch`.
void sum_columns(Elements matrix, int64_t rows, int64_t columns, float* scratch, float* sums) {
  const auto sum = HWY_DYNAMIC_DISPATCH(sum_rows);
  if (rows <= branches) {
    parallel_for(columns, round_up<int64_t>(items_per_chunk(rows), 256), [&](int64_t begin, int64_t end) {
      sum(matrix.from(begin), rows, columns, end - begin, sums + begin);
    });
    return;
  }
  const int64_t nodes = divide_up(rows, branches);
  parallel_for_each(nodes, branches * columns, [&](int64_t node) {
    const int64_t first = node * branches;
    sum(matrix.from(first * columns), std::min(branches, rows - first), columns, columns, scratch + (node * columns));
  });
  sum_columns({scratch}, nodes, columns, scratch + (nodes * columns), sums);
}

}  // namespace lockstep::cpu
#endif
