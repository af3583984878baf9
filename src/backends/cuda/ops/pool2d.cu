#include "lockstep/ops/pool2d.hpp"

#include <cmath>
#include <limits>

#include "backends/cuda/call.hpp"
#include "backends/cuda/kernels.hpp"
#include "backends/cuda/ops/pooling.cuh"

namespace lockstep::cuda {
namespace {

constexpr int64_t taps_in_a_byte = 256;

// For each lane of a pack of y, the tap that it came from.
template <typename Pool>
struct Winners {
  using Stored = std::conditional_t<sizeof(typename Pool::Tap) == sizeof(int32_t), uint8_t, int64_t>;
  alignas(sizeof(Stored) * Pool::lanes) Stored taps[Pool::lanes];
};

template <typename Pool>
struct Largest {
  typename Pool::Pack values;
  typename Pool::Tap taps[Pool::lanes];
};

template <typename Pool, typename Element>
__device__ Largest<Pool> find_largest(const Pool& pool, const Element* x, int64_t y_index) {
  constexpr int usual_width = 3;
  const auto output = pool.place_in_y(y_index);
  Largest<Pool> largest;
  for (int lane = 0; lane < Pool::lanes; ++lane) {
    largest.values[lane] = -std::numeric_limits<float>::infinity();
    largest.taps[lane] = pool.first_tap(output);
  }
  pool.template for_each_tap<usual_width>(x, output, [&](const auto& values, auto tap, bool /*is_repeat*/) {
    for (int lane = 0; lane < Pool::lanes; ++lane) {
      const bool wins = values[lane] > largest.values[lane] || std::isnan(values[lane]);
      largest.values[lane] = wins ? values[lane] : largest.values[lane];
      largest.taps[lane] = wins ? tap : largest.taps[lane];
    }
  });
  return largest;
}

template <typename Pool, typename Element>
__global__ void take_largest(Pool pool, const Element* x, Results y) {
  for (int64_t i = grid_thread(); i < pool.y_packs; i += grid_threads()) {
    Pool::store(y, i, find_largest(pool, x, i).values);
  }
}

template <typename Pool, typename Element>
__global__ void find_winners(Pool pool, const Element* x, Winners<Pool>* winners) {
  for (int64_t i = grid_thread(); i < pool.y_packs; i += grid_threads()) {
    const Largest<Pool> largest = find_largest(pool, x, i);
    Winners<Pool> found;
    for (int lane = 0; lane < Pool::lanes; ++lane) {
      found.taps[lane] = static_cast<typename Winners<Pool>::Stored>(largest.taps[lane]);
    }
    winners[i] = found;
  }
}

template <typename Pool, typename Element>
__global__ void reward_winners(Pool pool, const Element* dy, const Winners<Pool>* winners, Results dx) {
  for (int64_t i = grid_thread(); i < pool.x_packs; i += grid_threads()) {
    const auto input = pool.place_in_x(i);
    typename Pool::Pack sums{};
    pool.for_each_window(input, [&](auto y_index, const auto& output) {
      const auto gradients = Pool::load(dy, y_index);
      const Winners<Pool> found = winners[y_index];
      const auto tap = pool.tap(output, input.row, input.column);
      for (int lane = 0; lane < Pool::lanes; ++lane) {
        if (found.taps[lane] == tap) sums[lane] += gradients[lane];
      }
    });
    Pool::store(dx, i, sums);
  }
}

template <typename Pool, typename Element>
__global__ void average(Pool pool, bool counts_padding, const Element* x, Results y) {
  constexpr int loads_in_flight = 4;
  for (int64_t i = grid_thread(); i < pool.y_packs; i += grid_threads()) {
    const auto output = pool.place_in_y(i);
    typename Pool::Pack sums{};
    pool.template for_each_tap<loads_in_flight>(x, output, [&](const auto& values, auto /*tap*/, bool is_repeat) {
      for (int lane = 0; lane < Pool::lanes; ++lane) sums[lane] += is_repeat ? 0 : values[lane];
    });
    for (int lane = 0; lane < Pool::lanes; ++lane) sums[lane] /= pool.count(output, counts_padding);
    Pool::store(y, i, sums);
  }
}

template <typename Pool, typename Element>
__global__ void spread(Pool pool, bool counts_padding, const Element* dy, Results dx) {
  for (int64_t i = grid_thread(); i < pool.x_packs; i += grid_threads()) {
    typename Pool::Pack sums{};
    pool.for_each_window(pool.place_in_x(i), [&](auto y_index, const auto& output) {
      const auto gradients = Pool::load(dy, y_index);
      for (int lane = 0; lane < Pool::lanes; ++lane) sums[lane] += gradients[lane] / pool.count(output, counts_padding);
    });
    Pool::store(dx, i, sums);
  }
}

struct Problem {
  ops::Window window;
  Shape x;
  Shape y;
  Layout layout;
  bool keeps_winners = false;

  // With room for a coordinate plus a window and a stride.
  bool fits_32_bits() const {
    const auto [height, width] = window.size;
    return std::max(element_count(x), element_count(y)) <= std::numeric_limits<int32_t>::max() &&
           std::max({x[2], x[3], height, width, window.stride[0], window.stride[1]}) < (1 << 28) &&
           height * width <= (keeps_winners ? taps_in_a_byte : std::numeric_limits<int32_t>::max());
  }
};

// `make(pool)`, for the fastest kind of `Pooling` that suits the problem.
template <typename Make>
Kernel with_pooling(const Problem& problem, Make make) {
  const auto& [window, x, y, layout, keeps_winners] = problem;
  const int64_t depth = layout == Layout::channels_last ? x[1] : 1;
  if (!problem.fits_32_bits()) {
    Kernel kernel = make(Pooling<1, int64_t>(window, x, y, depth));
    kernel.slow_path = "its window or its input is so large that it needs 64-bit indices";
    return kernel;
  }
  if (depth % wide_lanes == 0) return make(Pooling<wide_lanes, int32_t>(window, x, y, depth));
  Kernel kernel = make(Pooling<1, int32_t>(window, x, y, depth));
  kernel.slow_path = x[1] % wide_lanes != 0
                         ? "its channels are no multiple of 8"
                         : "vectorised pooling needs a convolution's result in \"precision\" tf32 or bf16";
  return kernel;
}

// Calls `use(elements)` with a pointer of their own type, so that no branch lies between a kernel's loads.
template <typename Use>
void with_elements(Values tensor, Use use) {
  if (tensor.precision == Precision::bf16) return use(static_cast<const Bf16*>(tensor.data));
  use(static_cast<const float*>(tensor.data));
}

}  // namespace

Kernel prepare_max_pool2d(const KernelRequest& request, Context& /*context*/) {
  const Problem problem{.window = request.op_as<ops::MaxPool2d>().window,
                        .x = request.inputs[0].shape,
                        .y = request.outputs[0].shape,
                        .layout = request.input_layouts[0]};
  return with_pooling(problem, [&]<typename Pool>(const Pool& pool) {
    return with_launch(following_input(request, problem.layout), [pool](const Call& call) {
      with_elements(call.values(0), [&]<typename Element>(const Element* x) {
        launch(take_largest<Pool, Element>, blocks_for(pool.y_packs), call.stream, pool, x, call.results(0));
      });
    });
  });
}

Kernel prepare_max_pool2d_gradient(const KernelRequest& request, Context& /*context*/) {
  const Problem problem{.window = request.op_as<ops::MaxPool2dGradient>().window,
                        .x = request.inputs[1].shape,
                        .y = request.inputs[0].shape,
                        .layout = request.input_layouts[1],
                        .keeps_winners = true};
  return with_pooling(problem, [&]<typename Pool>(const Pool& pool) {
    Kernel kernel{.input_layouts = {problem.layout, problem.layout},
                  .output_layouts = {problem.layout},
                  .input_precisions = request.input_precisions,
                  .output_precisions = {request.input_precisions[1]},
                  .workspace_bytes = pool.y_packs * sizeof(Winners<Pool>)};
    return with_launch(std::move(kernel), [pool](const Call& call) {
      auto* winners = call.workspace<Winners<Pool>>();
      with_elements(call.values(1), [&]<typename Element>(const Element* x) {
        launch(find_winners<Pool, Element>, blocks_for(pool.y_packs), call.stream, pool, x, winners);
      });
      with_elements(call.values(0), [&]<typename Element>(const Element* dy) {
        launch(reward_winners<Pool, Element>, blocks_for(pool.x_packs), call.stream, pool, dy, winners,
               call.results(0));
      });
    });
  });
}

Kernel prepare_avg_pool2d(const KernelRequest& request, Context& /*context*/) {
  const ops::Averaging& averaging = request.op_as<ops::AvgPool2d>().averaging;
  const Problem problem{.window = averaging.window,
                        .x = request.inputs[0].shape,
                        .y = request.outputs[0].shape,
                        .layout = request.input_layouts[0]};
  return with_pooling(problem, [&]<typename Pool>(const Pool& pool) {
    return with_launch(following_input(request, problem.layout), [pool, averaging](const Call& call) {
      with_elements(call.values(0), [&]<typename Element>(const Element* x) {
        launch(average<Pool, Element>, blocks_for(pool.y_packs), call.stream, pool, averaging.count_include_pad, x,
               call.results(0));
      });
    });
  });
}

Kernel prepare_avg_pool2d_gradient(const KernelRequest& request, Context& context) {
  const ops::Averaging& averaging = request.op_as<ops::AvgPool2dGradient>().averaging;
  const Shape& y = request.inputs[0].shape;
  // After global pooling, dy is in both layouts at once. The convolutions' is the one that will be asked for.
  const Layout layout = y[2] * y[3] == 1 ? context.convolution_layout(request) : request.input_layouts[0];
  const Problem problem{.window = averaging.window, .x = request.outputs[0].shape, .y = y, .layout = layout};
  return with_pooling(problem, [&]<typename Pool>(const Pool& pool) {
    return with_launch(following_input(request, layout), [pool, averaging](const Call& call) {
      with_elements(call.values(0), [&]<typename Element>(const Element* dy) {
        launch(spread<Pool, Element>, blocks_for(pool.x_packs), call.stream, pool, averaging.count_include_pad, dy,
               call.results(0));
      });
    });
  });
}

}  // namespace lockstep::cuda
