#include "backends/cpu/gemm/gemm.hpp"

#include "backends/cpu/gemm/partition.hpp"
#include "backends/cpu/threads.hpp"

// clang-format off
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/gemm/gemm.cpp"
#include <hwy/foreach_target.h>
#include "backends/cpu/simd/elements-inl.hpp"
#include "backends/cpu/gemm/blocks-inl.hpp"
// clang-format on

HWY_BEFORE_NAMESPACE();
namespace lockstep::cpu::HWY_NAMESPACE {
namespace {

// Up to this many rows, copying the right factor would cost more than multiplying by it.
constexpr int64_t few_rows = 3;

// Runs the epilogue on a complete run of the output.
HWY_NOINLINE void finish(Destination to, const float* sums, int64_t count) {
  if (to.addend.data == nullptr && to.gate.data == nullptr && !to.relu) return;
  const int64_t first = sums - to.output.fp32();
  for_each_vector(count, [=](int64_t i, auto reach) { put(reach, reach.load(sums + i), to, first + i); });
}

Gemm blocked_product(const Product& product) {
  const ProductSize size = product.size;
  const Partition partition(size, {band_rows, block_depth, tile_columns}, thread_count());
  const int64_t scratch_floats = BlockedProduct::scratch_floats(partition.block_columns);
  const auto run_part = [=](int64_t part, const PairProduct::Operands& operands, float* workspace) {
    const auto [row, rows] = partition.rows_of(part);
    const auto [column, columns] = partition.columns_of(part);
    const Factor left =
        Factor::of({operands.left.data}, product.left_transposed ? size.rows : size.depth, product.left_transposed);
    const Factor right =
        Factor::of(operands.right, product.right_transposed ? size.depth : size.columns, product.right_transposed);
    const Destination to = operands.result;
    BlockedProduct(partition.block_columns, workspace + (part * scratch_floats))
        .run(left.from(row, 0), right.from(0, column), operands.bias != nullptr ? operands.bias + column : nullptr,
             {.rows = rows, .depth = size.depth, .columns = columns},
             Rows<float>{static_cast<float*>(operands.result.output.data), size.columns}.from(row, column),
             [&](const float* sums, int64_t count) { finish(to, sums, count); });
  };
  return {.workspace_bytes = partition.parts() * scratch_floats * sizeof(float),
          .run = [=](const PairProduct::Operands& operands, void* workspace) {
            parallel_for(partition.parts(), 1,
                         [&](int64_t part, int64_t) { run_part(part, operands, static_cast<float*>(workspace)); });
          }};
}

// Each stored row of the right factor is read once, where it lies. Several go at once, since each sum waits for itself.
template <int64_t Columns, typename Element>
HWY_INLINE void dot_columns(const float* x, Rows<const Element> weight, int64_t depth, const float* bias, float* y) {
  std::array<Vector, Columns> sums;
  sums.fill(zeros());
  for_each_vector(depth, [&](int64_t i, auto reach) {
    const Vector factor = reach.load(x + i);
    HWY_UNROLL(4)
    for (int64_t k = 0; k < Columns; ++k) sums[k] = hn::MulAdd(factor, load(reach, weight[k] + i), sums[k]);
  });
  for (int64_t k = 0; k < Columns; ++k) y[k] = sum_of(sums[k]) + (bias != nullptr ? bias[k] : 0);
}

template <typename Element>
HWY_NOINLINE void multiply_by_dots(const PairProduct::Operands& operands, ProductSize size, int64_t begin,
                                   int64_t end) {
  constexpr int64_t group = 4;
  const Rows<const float> x{operands.left.fp32(), size.depth};
  const Rows<const Element> weight{static_cast<const Element*>(operands.right.data), size.depth};
  const Rows<float> y{static_cast<float*>(operands.result.output.data), size.columns};
  for (int64_t column = begin; column < end; column += column + group <= end ? group : 1) {
    const float* bias = operands.bias != nullptr ? operands.bias + column : nullptr;
    for (int64_t row = 0; row < size.rows; ++row) {
      if (column + group <= end) {
        dot_columns<group>(x[row], weight.from(column, 0), size.depth, bias, y[row] + column);
      } else {
        dot_columns<1>(x[row], weight.from(column, 0), size.depth, bias, y[row] + column);
      }
    }
  }
  for (int64_t row = 0; row < size.rows; ++row) finish(operands.result, y[row] + begin, end - begin);
}

Gemm product_by_dots(const Product& product) {
  return {.run = [size = product.size](const PairProduct::Operands& operands, void* /*workspace*/) {
    parallel_for(size.columns, items_per_chunk(size.depth), [&](int64_t begin, int64_t end) {
      if (operands.right.precision == Precision::bf16) return multiply_by_dots<Bf16>(operands, size, begin, end);
      if (operands.right.precision == Precision::fp16) return multiply_by_dots<F16>(operands, size, begin, end);
      multiply_by_dots<float>(operands, size, begin, end);
    });
  }};
}

}  // namespace

Gemm gemm_in_fp32(const Product& product) {
  const bool by_dots = product.right_transposed && !product.left_transposed && product.size.rows <= few_rows;
  return by_dots ? product_by_dots(product) : blocked_product(product);
}

}  // namespace lockstep::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace lockstep::cpu {

HWY_EXPORT(gemm_in_fp32);

Gemm make_gemm(const Product& product, Precision factors, Precision result) {
  if (factors == Precision::fp32) return HWY_DYNAMIC_DISPATCH(gemm_in_fp32)(product);
  const auto [rows, depth, columns] = product.size;
  const PairProduct pairs(
      {.size = product.size,
       .left = FactorRows::dense(product.left_transposed ? rows : depth, !product.left_transposed),
       .right = FactorRows::dense(product.right_transposed ? depth : columns, product.right_transposed),
       .result = {columns},
       .result_precision = result});
  return {.workspace_bytes = pairs.workspace_bytes(),
          .run = [pairs](const PairProduct::Operands& operands, void* workspace) { pairs.run(operands, workspace); }};
}

}  // namespace lockstep::cpu
#endif
