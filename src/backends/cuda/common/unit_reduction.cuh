#pragma once

// Reduces a tensor to one result for each unit. A `Reducer` has a type `Partial`, and these device functions:
//   Partial empty()    Partial of(float)    Partial operator()(Partial, Partial)    void finish(int64_t index, Partial)
// To reduce two tensors of one shape, it has `of(float, float, int64_t outer_index)` instead.

#include "backends/cuda/call.hpp"
#include "backends/cuda/common/quad.cuh"
#include "backends/cuda/common/team.cuh"
#include "backends/cuda/layout.hpp"

namespace lockstep::cuda {

/// `Width` is 1 or a quad's.
template <int Width>
__device__ Lanes<float> load_columns(Values tensor, int64_t first) {
  if constexpr (Width == 1) {
    return {{tensor[first]}};
  } else {
    return Quad{first, {first, first + Width}}.load(tensor);
  }
}

/// Takes the tensor as [outer, columns], and interleaves its rows among `slices`. A thread keeps `Width` columns of one
/// slice, so that neighbouring threads read neighbouring memory, whatever the layout.
template <int Width, typename Reducer>
__global__ void reduce_slices(Values tensor, Values second, Rows rows, int64_t slices, Reducer reducer,
                              typename Reducer::Partial* partials) {
  for (int64_t first = grid_thread() * Width; first < slices * rows.width; first += grid_threads() * Width) {
    typename Reducer::Partial mine[Width];
    for (auto& partial : mine) partial = reducer.empty();
    for (int64_t row = first / rows.width, i = first; row < rows.count; row += slices, i += slices * rows.width) {
      const Lanes<float> values = load_columns<Width>(tensor, i);
      if constexpr (requires { reducer.of(values[0]); }) {
        for (int lane = 0; lane < Width; ++lane) mine[lane] = reducer(mine[lane], reducer.of(values[lane]));
      } else {
        const Lanes<float> others = load_columns<Width>(second, i);
        for (int lane = 0; lane < Width; ++lane) {
          mine[lane] = reducer(mine[lane], reducer.of(values[lane], others[lane], row));
        }
      }
    }
    for (int lane = 0; lane < Width; ++lane) partials[first + lane] = mine[lane];
  }
}

template <typename Team, typename Reducer>
__global__ void finish_units(const typename Reducer::Partial* partials, Units shape, Reducer reducer) {
  for (int64_t unit = Team::index(); unit < shape.units; unit += Team::count()) {
    auto total = reducer.empty();
    for (int64_t i = Team::member(); i < shape.outer * shape.inner; i += Team::threads) {
      total = reducer(total, partials[((((i / shape.inner) * shape.units) + unit) * shape.inner) + (i % shape.inner)]);
    }
    total = Team::reduce(total, reducer);
    if (Team::member() == 0) reducer.finish(unit, total);
  }
}

/// Reduces partial results, which lie at the start of the call's workspace.
template <typename Reducer>
void finish_partials(const Call& call, const Units& shape, const Reducer& reducer) {
  with_team(shape.units, shape.outer * shape.inner, [&]<typename Team>(Team, int64_t blocks) {
    launch(finish_units<Team, Reducer>, blocks, call.stream, call.workspace<typename Reducer::Partial>(), shape,
           reducer);
  });
}

template <typename Reducer>
class UnitReduction {
 public:
  explicit UnitReduction(const Units& tensor) : tensor_(tensor), partials_(tensor) {
    // More slices keep more of the GPU busy in the first pass, and leave more for the second.
    constexpr int64_t least_rows_per_slice = 8;
    constexpr int64_t wanted_partials = int64_t{1} << 18U;
    partials_.outer = std::min(divide_up(tensor.outer, least_rows_per_slice), divide_up(wanted_partials, columns()));
  }

  /// What the first pass leaves.
  const Units& partials() const { return partials_; }
  size_t workspace_bytes() const { return partials_.outer * columns() * sizeof(typename Reducer::Partial); }

  /// It takes the start of the call's workspace.
  void run(const Call& call, Values tensor, const Reducer& reducer, Values second = {}) const {
    auto* partials = call.workspace<typename Reducer::Partial>();
    const Rows rows{.count = tensor_.outer, .width = columns()};
    if (columns() % quad_lanes == 0) {
      launch(reduce_slices<quad_lanes, Reducer>, blocks_for_quads(partials_.count()), call.stream, tensor, second, rows,
             partials_.outer, reducer, partials);
    } else {
      launch(reduce_slices<1, Reducer>, blocks_for(partials_.count()), call.stream, tensor, second, rows,
             partials_.outer, reducer, partials);
    }
    finish_partials(call, partials_, reducer);
  }

 private:
  int64_t columns() const { return tensor_.units * tensor_.inner; }

  Units tensor_;
  Units partials_;
};

}  // namespace lockstep::cuda
