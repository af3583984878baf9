#include "lockstep/ops/reshape.hpp"

#include "backends/cuda/kernels.hpp"
#include "backends/cuda/launch.cuh"
#include "backends/cuda/stream.hpp"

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
__global__ void transpose(Matrices shape, const float* from, float* to) {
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
      to[matrix + ((left + column) * shape.rows) + top + lane] = tile[lane][column];
    }
    __syncthreads();
  }
}

auto copy_of(const TensorType& tensor) {
  return [bytes = tensor.bytes()](Stream& stream, const KernelArguments& arguments) {
    stream.copy(arguments.outputs[0], arguments.inputs[0], bytes);
  };
}

}  // namespace

Kernel prepare_reorder(const KernelRequest& request, Context& /*context*/) {
  const auto& op = request.op_as<ops::Reorder>();
  Kernel kernel{.input_layouts = {op.from}, .output_layouts = {op.to}, .launch = copy_of(request.inputs[0])};
  if (op.from == op.to) return kernel;

  // Each sample is a matrix of channels by pixels. If that is a vector, its transpose lies in the same order.
  const Shape& x = request.inputs[0].shape;
  Matrices shape{.count = x[0], .rows = x[1], .columns = x[2] * x[3]};
  if (shape.rows == 1 || shape.columns == 1) return kernel;
  if (op.from == Layout::channels_last) std::swap(shape.rows, shape.columns);
  kernel.launch = [shape](Stream& stream, const KernelArguments& arguments) {
    launch(transpose, std::min(shape.tiles(), max_blocks), handle_of(stream), shape, arguments.input(0),
           arguments.output(0));
  };
  return kernel;
}

}  // namespace lockstep::cuda
