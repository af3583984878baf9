#include "lockstep/ops/pool2d.hpp"

#include <cmath>

#include "backends/cuda/kernels.hpp"
#include "backends/cuda/launch.cuh"
#include "backends/cuda/layout.hpp"
#include "backends/cuda/stream.hpp"

namespace lockstep::cuda {
namespace {

struct Position {
  int64_t sample;
  int64_t channel;
  int64_t row;
  int64_t column;
};

// Threads follow memory order, so that their accesses are coalesced in either layout.
struct Images {
  Images(const Shape& shape, Layout layout)
      : count(element_count(shape)),
        channels(shape[1]),
        height(shape[2]),
        width(shape[3]),
        strides(strides_of(shape, layout)) {}

  __device__ Position position(int64_t index) const {
    return {index / strides[0], index / strides[1] % channels, index / strides[2] % height, index / strides[3] % width};
  }
  __device__ int64_t index(const Position& plane, int64_t row, int64_t column) const {
    return (plane.sample * strides[0]) + (plane.channel * strides[1]) + (row * strides[2]) + (column * strides[3]);
  }

  int64_t count;
  int64_t channels;
  int64_t height;
  int64_t width;
  std::array<int64_t, 4> strides;
};

struct Problem {
  ops::Window window;
  Images x;
  Images y;
};

// The index of the element of x that element `y_index` of y is.
__device__ int64_t find_winner(const Problem& problem, const float* x, int64_t y_index) {
  const ops::Window& window = problem.window;
  const Position at = problem.y.position(y_index);
  const int64_t top = (at.row * window.stride[0]) - window.padding[0];
  const int64_t left = (at.column * window.stride[1]) - window.padding[1];
  const int64_t bottom = std::min(top + window.size[0], problem.x.height);
  const int64_t right = std::min(left + window.size[1], problem.x.width);
  int64_t winner = -1;
  float largest = 0;
  for (int64_t row = std::max<int64_t>(top, 0); row < bottom; ++row) {
    for (int64_t column = std::max<int64_t>(left, 0); column < right; ++column) {
      const int64_t index = problem.x.index(at, row, column);
      const float value = x[index];
      if (winner < 0 || value > largest || std::isnan(value)) {
        winner = index;
        largest = value;
      }
    }
  }
  return winner;
}

__global__ void pool(Problem problem, const float* x, float* y) {
  for (int64_t i = grid_thread(); i < problem.y.count; i += grid_threads()) y[i] = x[find_winner(problem, x, i)];
}

__global__ void find_winners(Problem problem, const float* x, int64_t* winners) {
  for (int64_t i = grid_thread(); i < problem.y.count; i += grid_threads()) winners[i] = find_winner(problem, x, i);
}

// Along one axis, the first and the last of the `positions` windows that cover `coordinate`.
__device__ ops::Extent covering(const ops::Window& window, int axis, int64_t coordinate, int64_t positions) {
  const int64_t padded = coordinate + window.padding[axis];
  const int64_t first = padded < window.size[axis] ? 0 : ((padded - window.size[axis]) / window.stride[axis]) + 1;
  return {first, std::min(padded / window.stride[axis], positions - 1)};
}

// Windows overlap, so scattering dy would need atomics, whose order varies. Each element of dx gathers instead.
__global__ void gather_gradients(Problem problem, const float* dy, const int64_t* winners, float* dx) {
  for (int64_t i = grid_thread(); i < problem.x.count; i += grid_threads()) {
    const Position at = problem.x.position(i);
    const ops::Extent rows = covering(problem.window, 0, at.row, problem.y.height);
    const ops::Extent columns = covering(problem.window, 1, at.column, problem.y.width);
    float sum = 0;
    for (int64_t row = rows[0]; row <= rows[1]; ++row) {
      for (int64_t column = columns[0]; column <= columns[1]; ++column) {
        const int64_t y_index = problem.y.index(at, row, column);
        if (winners[y_index] == i) sum += dy[y_index];
      }
    }
    dx[i] = sum;
  }
}

}  // namespace

Kernel prepare_max_pool2d(const KernelRequest& request, Context& /*context*/) {
  const Layout layout = request.input_layouts[0];
  const Problem problem{.window = request.op_as<ops::MaxPool2d>().window,
                        .x = Images(request.inputs[0].shape, layout),
                        .y = Images(request.outputs[0].shape, layout)};
  return {.input_layouts = {layout},
          .output_layouts = {layout},
          .launch = [=](Stream& stream, const KernelArguments& arguments) {
            launch(pool, blocks_for(problem.y.count), handle_of(stream), problem, arguments.input(0),
                   arguments.output(0));
          }};
}

Kernel prepare_max_pool2d_gradient(const KernelRequest& request, Context& /*context*/) {
  const Layout layout = request.input_layouts[1];
  const Problem problem{.window = request.op_as<ops::MaxPool2dGradient>().window,
                        .x = Images(request.inputs[1].shape, layout),
                        .y = Images(request.inputs[0].shape, layout)};
  return {.input_layouts = {layout, layout},
          .output_layouts = {layout},
          .workspace_bytes = problem.y.count * sizeof(int64_t),
          .launch = [=](Stream& stream, const KernelArguments& arguments) {
            auto* winners = static_cast<int64_t*>(arguments.workspace);
            launch(find_winners, blocks_for(problem.y.count), handle_of(stream), problem, arguments.input(1), winners);
            launch(gather_gradients, blocks_for(problem.x.count), handle_of(stream), problem, arguments.input(0),
                   winners, arguments.output(0));
          }};
}

}  // namespace lockstep::cuda
