#include <algorithm>

#include "backends/cpu/gemm/pair_product.hpp"
#include "backends/cpu/gemm/partition.hpp"
#include "backends/cpu/threads.hpp"
#include "lockstep/device/kernel.hpp"

// clang-format off
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/ops/linear.cpp"
#include <hwy/foreach_target.h>
#include "backends/cpu/simd/elements-inl.hpp"
#include "backends/cpu/gemm/blocks-inl.hpp"
#include "backends/cpu/simd/rows-inl.hpp"
// clang-format on

HWY_BEFORE_NAMESPACE();
namespace lockstep::cpu::HWY_NAMESPACE {
namespace {

// Up to this many rows, copying the weights would cost more than multiplying by them.
constexpr int64_t few_rows = 3;

// Runs the epilogue on a complete run of the output.
HWY_NOINLINE void finish(Destination to, const float* sums, int64_t count) {
  if (to.addend.data == nullptr && to.gate.data == nullptr && !to.relu) return;
  const int64_t first = sums - to.output.fp32();
  for_each_vector(count, [=](int64_t i, auto reach) { put(reach, reach.load(sums + i), to, first + i); });
}

Kernel blocked_product(const Product& product, const Epilogue& epilogue) {
  const ProductSize size = product.size;
  const Partition partition(size, {band_rows, block_depth, tile_columns}, thread_count());
  const int64_t scratch_floats = BlockedProduct::scratch_floats(partition.block_columns);
  const auto run_part = [=](int64_t part, const KernelArguments& arguments) {
    const auto [row, rows] = partition.rows_of(part);
    const auto [column, columns] = partition.columns_of(part);
    const Factor left{{arguments.input(0), product.left_transposed ? size.rows : size.depth}, product.left_transposed};
    const Factor right{{arguments.input(1), product.right_transposed ? size.depth : size.columns},
                       product.right_transposed};
    const Destination to = epilogue.in(arguments);
    BlockedProduct(partition.block_columns, static_cast<float*>(arguments.workspace) + (part * scratch_floats))
        .run(left.from(row, 0), right.from(0, column), product.has_bias ? arguments.input(2) + column : nullptr,
             {.rows = rows, .depth = size.depth, .columns = columns},
             Rows<float>{arguments.output(0), size.columns}.from(row, column),
             [&](const float* sums, int64_t count) { finish(to, sums, count); });
  };
  return {.workspace_bytes = partition.parts() * scratch_floats * sizeof(float),
          .launch = [=](Stream&, const KernelArguments& arguments) {
            parallel_for(partition.parts(), 1, [&](int64_t part, int64_t) { run_part(part, arguments); });
          }};
}

// Each row of the weights is read once, where it lies.
Kernel product_by_dots(const Product& product, const Epilogue& epilogue) {
  return {.launch = [=](Stream&, const KernelArguments& arguments) {
    const ProductSize size = product.size;
    const Rows<const float> x{arguments.input(0), size.depth};
    const Rows<const float> weight{arguments.input(1), size.depth};
    const Rows<float> y{arguments.output(0), size.columns};
    parallel_for(size.columns, items_per_chunk(size.depth), [&](int64_t begin, int64_t end) {
      for (int64_t column = begin; column < end; ++column) {
        const float bias = product.has_bias ? arguments.input(2)[column] : 0;
        for (int64_t row = 0; row < size.rows; ++row) y[row][column] = dot(x[row], weight[column], size.depth) + bias;
      }
      for (int64_t row = 0; row < size.rows; ++row) finish(epilogue.in(arguments), y[row] + begin, end - begin);
    });
  }};
}

bool takes_bf16(std::string_view op) {
  return op.starts_with("linear") || op.starts_with("attention") || op == "pointwise" || op == "bias_gradient";
}

// Rounding a result that a loss or a norm widens again would cost a pass, and accuracy. A sum of residuals stays in
// fp32 as in PyTorch, and so does a sum that is too deep for one block.
Precision result_precision(const KernelRequest& request, const Product& product) {
  const bool adds = !request.epilogue.empty() && request.epilogue.front() == ops::PointwiseFunction::add;
  const bool is_wanted = !request.readers.empty() && std::ranges::all_of(request.readers, takes_bf16);
  const bool is_activation = !product.left_transposed;
  return is_wanted && is_activation && !adds && product.size.depth <= 1024 ? Precision::bf16 : Precision::fp32;
}

Kernel product_in_bf16(const KernelRequest& request, const Product& product) {
  const auto [rows, depth, columns] = product.size;
  const Precision precision = result_precision(request, product);
  const PairProduct pairs(
      {.size = product.size,
       .left = FactorRows::dense(product.left_transposed ? rows : depth, !product.left_transposed),
       .right = FactorRows::dense(product.right_transposed ? depth : columns, product.right_transposed),
       .result = {columns},
       .result_precision = precision});
  const Input left(request, 0);
  const Input right(request, 1);
  const Epilogue epilogue(request, precision);
  const auto launch = [=](Stream&, const KernelArguments& arguments) {
    pairs.run({.left = left.in(arguments),
               .right = right.in(arguments),
               .bias = product.has_bias ? arguments.input(2) : nullptr,
               .result = epilogue.in(arguments)},
              arguments.workspace);
  };
  return epilogue.declared_in({.input_precisions = {left.precision, right.precision},
                               .workspace_bytes = pairs.workspace_bytes(),
                               .launch = launch},
                              Layout::row_major);
}

Kernel product_kernel(const KernelRequest& request, const Product& product) {
  if (request.precision == Precision::bf16) return product_in_bf16(request, product);
  const Epilogue epilogue(request, Precision::fp32);
  const bool by_dots = product.right_transposed && product.size.rows <= few_rows;
  return epilogue.declared_in((by_dots ? product_by_dots : blocked_product)(product, epilogue), Layout::row_major);
}

// All axes but the last count as rows.
int64_t rows_of(const TensorType& type) { return type.elements() / type.shape.back(); }

}  // namespace

Kernel prepare_linear(const KernelRequest& request) {
  const Shape& weight = request.inputs[1].shape;
  return product_kernel(request, {.size = {rows_of(request.inputs[0]), weight[1], weight[0]},
                                  .right_transposed = true,
                                  .has_bias = request.op_inputs() > 2});
}

Kernel prepare_linear_input_gradient(const KernelRequest& request) {
  const Shape& weight = request.inputs[1].shape;
  return product_kernel(request, {.size = {rows_of(request.inputs[0]), weight[0], weight[1]}});
}

Kernel prepare_linear_weight_gradient(const KernelRequest& request) {
  const Shape& weight = request.outputs[0].shape;
  return product_kernel(request, {.size = {weight[0], rows_of(request.inputs[0]), weight[1]}, .left_transposed = true});
}

}  // namespace lockstep::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace lockstep::cpu {
LOCKSTEP_DISPATCH(prepare_linear, KernelRequest)
LOCKSTEP_DISPATCH(prepare_linear_input_gradient, KernelRequest)
LOCKSTEP_DISPATCH(prepare_linear_weight_gradient, KernelRequest)
}  // namespace lockstep::cpu
#endif
