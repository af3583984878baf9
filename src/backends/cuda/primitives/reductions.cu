// Reduce and softmax. A line is the elements along the op's axis.

#include <cmath>
#include <vector>

#include "backends/cuda/call.hpp"
#include "backends/cuda/common/team.cuh"
#include "backends/cuda/kernels.hpp"
#include "backends/cuda/primitives/scalar_ops.cuh"

namespace lockstep::cuda {
namespace {

struct Reducer {
  __device__ float identity() const { return op == ops::ReduceOp::sum ? 0 : -INFINITY; }
  __device__ float operator()(float a, float b) const { return op == ops::ReduceOp::sum ? a + b : maximum_of(a, b); }
  __device__ int32_t operator()(int32_t a, int32_t b) const {
    if (op == ops::ReduceOp::max) return a > b ? a : b;
    return static_cast<int32_t>(word_of(a) + word_of(b));
  }

  ops::ReduceOp op;
};

// Calls `visit(offset)` for this thread's elements of line number `line`.
template <typename Team, typename Visit>
__device__ void for_each_in_line(const ops::AxisSplit& shape, int64_t line, Visit visit) {
  const int64_t first = shape.start_of(line);
  for (int64_t i = Team::member(); i < shape.size; i += Team::threads) visit(first + (i * shape.inner));
}

template <typename Team, typename Term>
__device__ float reduce_line(const ops::AxisSplit& shape, int64_t line, Reducer reducer, Term term) {
  float total = reducer.identity();
  for_each_in_line<Team>(shape, line, [&](int64_t offset) { total = reducer(total, term(offset)); });
  return Team::reduce(total, reducer);
}

// As `with_team`. But a line gets one thread if it is short, or if a warp's worth of lines lie side by side.
template <typename Start>
void with_line_team(const ops::AxisSplit& shape, Start start) {
  constexpr int64_t shortest_for_a_warp = 16;
  const int64_t lines = shape.outer * shape.inner;
  if (shape.size < shortest_for_a_warp || shape.inner >= warp_threads) return start(Team<1>(), blocks_for(lines));
  with_team(lines, shape.size, start);
}

template <typename Team>
__global__ void reduce_lines(ops::AxisSplit shape, Reducer reducer, Values x, float* y) {
  for (int64_t line = Team::index(); line < shape.outer * shape.inner; line += Team::count()) {
    const float total = reduce_line<Team>(shape, line, reducer, [&](int64_t offset) { return x[offset]; });
    if (Team::member() == 0) y[line] = total;
  }
}

template <typename Team>
__global__ void reduce_integer_lines(ops::AxisSplit shape, Reducer reducer, const int32_t* x, int32_t* y) {
  for (int64_t line = Team::index(); line < shape.lines(); line += Team::count()) {
    int32_t total = reducer.op == ops::ReduceOp::sum ? 0 : INT32_MIN;
    for_each_in_line<Team>(shape, line, [&](int64_t offset) { total = reducer(total, x[offset]); });
    total = Team::reduce(total, reducer);
    if (Team::member() == 0) y[line] = total;
  }
}

// Shortens each line to `size` partial results. Each takes every `size`th element, so that the reads are coalesced.
__global__ void shorten_lines(ops::AxisSplit shape, int64_t size, Reducer reducer, Values x, float* partials) {
  const int64_t step = size * shape.inner;
  const int64_t slab = shape.size * shape.inner;
  for (int64_t i = grid_thread(); i < shape.outer * step; i += grid_threads()) {
    const int64_t first = i / step * slab;
    float total = reducer.identity();
    for (int64_t j = i % step; j < slab; j += step) total = reducer(total, x[first + j]);
    partials[i] = total;
  }
}

// After its first pass, a line is in the cache.
template <typename Team>
__global__ void softmax_lines(ops::AxisSplit shape, bool logarithm, Values x, Results y) {
  for (int64_t line = Team::index(); line < shape.outer * shape.inner; line += Team::count()) {
    const float largest = reduce_line<Team>(shape, line, {ops::ReduceOp::max}, [&](int64_t i) { return x[i]; });
    const auto term = [&](int64_t i) { return std::exp(x[i] - largest); };
    const float sum = reduce_line<Team>(shape, line, {ops::ReduceOp::sum}, term);
    const float correction = logarithm ? std::log(sum) : 1 / sum;
    for_each_in_line<Team>(
        shape, line, [&](int64_t i) { y.set(i, logarithm ? x[i] - largest - correction : term(i) * correction); });
  }
}

Kernel integer_reduce_kernel(const ops::AxisSplit& shape, Reducer reducer) {
  return with_launch(Kernel(), [=](const Call& call) {
    with_line_team(shape, [&]<typename Team>(Team, int64_t blocks) {
      launch(reduce_integer_lines<Team>, blocks, call.stream, shape, reducer, call.input<int32_t>(0),
             call.output<int32_t>(0));
    });
  });
}

}  // namespace

Kernel prepare_reduce(const KernelRequest& request, Context& /*context*/) {
  constexpr int64_t terms_per_thread = 32;
  const auto& op = request.op_as<ops::Reduce>();
  // A tree, which keeps a long sum accurate, and the GPU busy where there are few lines.
  std::vector levels{ops::split_at(request.inputs[0].shape, op.axis, op.count)};
  if (request.inputs[0].dtype == DType::i32) return integer_reduce_kernel(levels[0], {op.op});
  const int64_t lines = request.outputs[0].elements();
  const int64_t longest = terms_per_thread * (levels[0].inner == 1 ? block_threads : 1);
  size_t partial_results = 0;
  for (ops::AxisSplit level = levels[0]; level.size > longest;) {
    level.size = divide_up(level.size, terms_per_thread);
    levels.push_back(level);
    partial_results += lines * level.size;
  }
  Kernel kernel{.input_precisions = request.input_precisions, .workspace_bytes = partial_results * sizeof(float)};
  return with_launch(std::move(kernel), [levels, lines, reducer = Reducer{op.op}](const Call& call) {
    Values from = call.values(0);
    auto* partials = call.workspace<float>();
    for (size_t level = 1; level < levels.size(); ++level) {
      const int64_t size = levels[level].size;
      launch(shorten_lines, blocks_for(lines * size), call.stream, levels[level - 1], size, reducer, from, partials);
      from = {partials};
      partials += lines * size;
    }
    with_line_team(levels.back(), [&]<typename Team>(Team, int64_t blocks) {
      launch(reduce_lines<Team>, blocks, call.stream, levels.back(), reducer, from, call.output(0));
    });
  });
}

Kernel prepare_softmax(const KernelRequest& request, Context& /*context*/) {
  const auto& op = request.op_as<ops::Softmax>();
  const ops::AxisSplit shape = ops::split_at(request.inputs[0].shape, op.axis);
  const Precision result = precision_for_readers(request);
  Kernel kernel{.input_precisions = request.input_precisions,
                .output_precisions = {result},
                .may_overwrite_input = result == request.input_precisions[0]};
  return with_launch(std::move(kernel), [shape, logarithm = op.log](const Call& call) {
    with_line_team(shape, [&]<typename Team>(Team, int64_t blocks) {
      launch(softmax_lines<Team>, blocks, call.stream, shape, logarithm, call.values(0), call.results(0));
    });
  });
}

}  // namespace lockstep::cuda
