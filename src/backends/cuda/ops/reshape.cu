#include "lockstep/ops/reshape.hpp"

#include "backends/cuda/call.hpp"
#include "backends/cuda/common/runs.cuh"
#include "backends/cuda/kernels.hpp"

namespace lockstep::cuda {
namespace {

constexpr int tile_size = warp_threads;

struct Matrices {
  int64_t count;
  int64_t rows;
  int64_t columns;

  constexpr int64_t tiles_down() const { return divide_up<int64_t>(rows, tile_size); }
  constexpr int64_t tiles_across() const { return divide_up<int64_t>(columns, tile_size); }
  constexpr int64_t tiles() const { return count * tiles_down() * tiles_across(); }
};

// A tile passes through shared memory, so that both the reads and the writes are coalesced.
__global__ void transpose(Matrices shape, Values from, Results to) {
  // The extra column puts the values of each column into different banks.
  __shared__ float tile[tile_size][tile_size + 1];
  const auto lane = static_cast<int>(threadIdx.x % warp_threads);
  const auto warp = static_cast<int>(threadIdx.x / warp_threads);
  for (int64_t index = blockIdx.x; index < shape.tiles(); index += gridDim.x) {
    const int64_t left = index % shape.tiles_across() * tile_size;
    const int64_t top = index / shape.tiles_across() % shape.tiles_down() * tile_size;
    const int64_t matrix = index / shape.tiles_across() / shape.tiles_down() * shape.rows * shape.columns;
    for (int row = warp; row < tile_size; row += block_warps) {
      if (top + row >= shape.rows || left + lane >= shape.columns) break;
      tile[row][lane] = from[matrix + ((top + row) * shape.columns) + left + lane];
    }
    __syncthreads();
    for (int column = warp; column < tile_size; column += block_warps) {
      if (left + column >= shape.columns || top + lane >= shape.rows) break;
      to.set(matrix + ((left + column) * shape.rows) + top + lane, tile[lane][column]);
    }
    __syncthreads();
  }
}

__global__ void convert(int64_t count, Values from, Results to) {
  for_each_run(count, [&](const auto& run) { run.store(to, run.load(from)); });
}

__global__ void convert_f16(int64_t count, StoredValues from, Results to) {
  for (int64_t i = grid_thread(); i < count; i += grid_threads()) to.set(i, from[i]);
}

// Each sample is a matrix of channels by pixels. If that is a vector, its transpose lies in the same order.
std::optional<Matrices> matrices_to_transpose(const ops::Reorder& op, const Shape& x) {
  if (op.from == op.to || x[1] == 1 || x[2] * x[3] == 1) return std::nullopt;
  Matrices shape{.count = x[0], .rows = x[1], .columns = x[2] * x[3]};
  if (op.from == Layout::channels_last) std::swap(shape.rows, shape.columns);
  return shape;
}

}  // namespace

Kernel prepare_reorder(const KernelRequest& request, Context& /*context*/) {
  const auto& op = request.op_as<ops::Reorder>();
  const TensorType& x = request.inputs[0];
  const Kernel kernel{.input_layouts = {op.from},
                      .output_layouts = {op.to},
                      .input_precisions = {op.from_precision},
                      .output_precisions = {op.to_precision}};
  if (const auto matrices = matrices_to_transpose(op, x.shape)) {
    return with_launch(kernel, [shape = *matrices](const Call& call) {
      launch(transpose, std::min(shape.tiles(), max_blocks), call.stream, shape, call.values(0), call.results(0));
    });
  }
  if (op.from_precision == Precision::fp16) {
    return with_launch(kernel, [count = x.elements()](const Call& call) {
      launch(convert_f16, blocks_for(count), call.stream, count, StoredValues{call.values(0)}, call.results(0));
    });
  }
  if (op.from_precision != op.to_precision) {
    return with_launch(kernel, [count = x.elements()](const Call& call) {
      launch(convert, blocks_for_wides(count), call.stream, count, call.values(0), call.results(0));
    });
  }
  return with_launch(kernel, [bytes = stored_bytes(x, op.to_precision)](const Call& call) {
    call.queue.copy(call.output<void>(0), call.input<void>(0), bytes);
  });
}

}  // namespace lockstep::cuda
