#pragma once

// Reduces a tensor to one result for each unit. A `Reducer` has a type `Partial`, and these device functions:
//   Partial empty()    Partial of(float)    Partial operator()(Partial, Partial)    void finish(int64_t index, Partial)

#include "backends/cuda/layout.hpp"
#include "backends/cuda/quad.cuh"
#include "backends/cuda/team.cuh"

namespace lockstep::cuda {

/// Takes the tensor as [outer, columns], and deals its rows to `slices` in turn. A thread keeps `Width` columns of one
/// slice, so that neighbouring threads read neighbouring memory, whatever the layout.
template <int Width, typename Reducer>
__global__ void reduce_slices(const float* tensor, int64_t count, int64_t partial_count, Reducer reducer,
                              typename Reducer::Partial* partials) {
  struct alignas(sizeof(float) * Width) Columns {
    float values[Width];
  };
  for (int64_t first = grid_thread() * Width; first < partial_count; first += grid_threads() * Width) {
    typename Reducer::Partial mine[Width];
    for (auto& partial : mine) partial = reducer.empty();
    for (int64_t i = first; i < count; i += partial_count) {
      const Columns row = *reinterpret_cast<const Columns*>(tensor + i);
      for (int column = 0; column < Width; ++column)
        mine[column] = reducer(mine[column], reducer.of(row.values[column]));
    }
    for (int column = 0; column < Width; ++column) partials[first + column] = mine[column];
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

template <typename Reducer>
class UnitReduction {
 public:
  explicit UnitReduction(const Units& tensor) : tensor_(tensor), partials_(tensor) {
    // More slices keep more of the GPU busy in the first pass, and leave more for the second.
    constexpr int64_t least_rows_per_slice = 8;
    constexpr int64_t wanted_partials = int64_t{1} << 18U;
    partials_.outer = std::min(divide_up(tensor.outer, least_rows_per_slice), divide_up(wanted_partials, columns()));
  }

  size_t workspace_bytes() const { return partials_.outer * columns() * sizeof(typename Reducer::Partial); }

  void run(cudaStream_t stream, const float* tensor, void* workspace, const Reducer& reducer) const {
    auto* partials = static_cast<typename Reducer::Partial*>(workspace);
    const int64_t count = tensor_.outer * columns();
    const int64_t partial_count = partials_.outer * columns();
    if (columns() % quad_lanes == 0) {
      launch(reduce_slices<quad_lanes, Reducer>, blocks_for_quads(partial_count), stream, tensor, count, partial_count,
             reducer, partials);
    } else {
      launch(reduce_slices<1, Reducer>, blocks_for(partial_count), stream, tensor, count, partial_count, reducer,
             partials);
    }
    with_team(partials_.units, partials_.outer * partials_.inner, [&]<typename Team>(Team, int64_t blocks) {
      launch(finish_units<Team, Reducer>, blocks, stream, partials, partials_, reducer);
    });
  }

 private:
  int64_t columns() const { return tensor_.units * tensor_.inner; }

  Units tensor_;
  Units partials_;
};

}  // namespace lockstep::cuda
