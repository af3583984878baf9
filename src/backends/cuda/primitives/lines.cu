// Running sums and sorting. A line is the elements along the op's axis.

#include <bit>

#include "backends/cuda/call.hpp"
#include "backends/cuda/common/sort.hpp"
#include "backends/cuda/common/team.cuh"
#include "backends/cuda/kernels.hpp"
#include "lockstep/device/sort_key.hpp"
#include "lockstep/ops/primitives.hpp"

namespace lockstep::cuda {
namespace {

// A team is one thread or a block. Each member sums a piece of the line, and then starts from the pieces before it.
template <typename Team, typename Number>
__global__ void cumsum_lines(ops::AxisSplit shape, bool reverse, const Number* x, Number* y) {
  const int64_t piece = (shape.size + Team::threads - 1) / Team::threads;
  const int64_t begin = Team::member() * piece;
  const int64_t end = begin + piece < shape.size ? begin + piece : shape.size;
  const int64_t stride = reverse ? -shape.inner : shape.inner;
  for (int64_t line = Team::index(); line < shape.lines(); line += Team::count()) {
    const int64_t first = shape.start_of(line) + (reverse ? (shape.size - 1) * shape.inner : 0);
    Number total = 0;
    if constexpr (Team::threads > 1) {
      __shared__ Number pieces[Team::threads];
      Number mine = 0;
      for (int64_t i = begin; i < end; ++i) mine += x[first + (i * stride)];
      pieces[Team::member()] = mine;
      __syncthreads();
      for (int member = 0; member < Team::member(); ++member) total += pieces[member];
      // The next line writes to the same memory.
      __syncthreads();
    }
    for (int64_t i = begin; i < end; ++i) {
      total += x[first + (i * stride)];
      y[first + (i * stride)] = total;
    }
  }
}

template <typename Number>
Kernel cumsum_kernel(const ops::AxisSplit& shape, bool reverse) {
  const bool by_blocks = shape.size >= block_threads && shape.inner < warp_threads;
  const auto kernel = by_blocks ? cumsum_lines<Block, Number> : cumsum_lines<Team<1>, Number>;
  const int64_t blocks = blocks_for(shape.lines() * (by_blocks ? block_threads : 1));
  return with_launch(Kernel(), [=](const Call& call) {
    launch(kernel, blocks, call.stream, shape, reverse, call.input<Number>(0), call.output<Number>(0));
  });
}

// Each line is padded to `length` with keys that come last.
__global__ void make_line_keys(ops::AxisSplit shape, int64_t length, SortKey key_of, const uint32_t* x,
                               uint64_t* keys) {
  for (int64_t j = grid_thread(); j < shape.lines() * length; j += grid_threads()) {
    const int64_t i = j % length;
    keys[j] = i < shape.size ? key_of(x[shape.start_of(j / length) + (i * shape.inner)], i) : UINT64_MAX;
  }
}

__global__ void read_positions(ops::AxisSplit result, int64_t length, const uint64_t* keys, int32_t* positions) {
  for (int64_t j = grid_thread(); j < result.lines() * result.size; j += grid_threads()) {
    const int64_t line = j / result.size;
    const int64_t i = j % result.size;
    positions[result.start_of(line) + (i * result.inner)] = SortKey::position_in(keys[(line * length) + i]);
  }
}

}  // namespace

Kernel prepare_cumsum(const KernelRequest& request, Context& /*context*/) {
  const auto& op = request.op_as<ops::Cumsum>();
  const ops::AxisSplit shape = ops::split_at(request.inputs[0].shape, op.axis);
  // Integers are summed without a sign, so that they wrap.
  return request.inputs[0].dtype == DType::f32 ? cumsum_kernel<float>(shape, op.reverse)
                                               : cumsum_kernel<uint32_t>(shape, op.reverse);
}

Kernel prepare_argsort(const KernelRequest& request, Context& /*context*/) {
  const auto& op = request.op_as<ops::Argsort>();
  const ops::AxisSplit shape = ops::split_at(request.inputs[0].shape, op.axis);
  const ops::AxisSplit result{shape.outer, op.count, shape.inner};
  const SortKey key_of{.of_floats = request.inputs[0].dtype == DType::f32, .descending = op.descending};
  const auto length = static_cast<int64_t>(std::bit_ceil(static_cast<uint64_t>(shape.size)));
  const int64_t lines = shape.lines();
  return with_launch({.workspace_bytes = lines * length * sizeof(uint64_t)}, [=](const Call& call) {
    auto* keys = call.workspace<uint64_t>();
    launch(make_line_keys, blocks_for(lines * length), call.stream, shape, length, key_of, call.input<uint32_t>(0),
           keys);
    sort_keys(call.stream, keys, length, lines);
    launch(read_positions, blocks_for(lines * result.size), call.stream, result, length, keys, call.output<int32_t>(0));
  });
}

}  // namespace lockstep::cuda
