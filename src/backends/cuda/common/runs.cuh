#pragma once

// Any range of a tensor is wide runs, but for up to seven values at each end. A kernel writes its work once, for a
// `Run` of either length, and tests no bounds within it.

#include "backends/cuda/common/quad.cuh"
#include "backends/cuda/common/wide.cuh"

namespace lockstep::cuda {

/// `Count` neighbouring elements: one, or `wide_lanes`.
template <int Count>
struct Run {
  int64_t first;

  __device__ Fetched fetch(Values tensor) const { return fetch_wide(tensor, first); }
  __device__ Wide load(Values tensor) const { return load_wide(tensor, first); }
  __device__ void store(Results tensor, const Wide& values) const { store_wide(tensor, first, values); }
};

template <>
struct Run<1> {
  struct Value {
    float value;
    __device__ Floats<1> unpack() const { return {{value}}; }
  };

  int64_t first;

  __device__ Value fetch(Values tensor) const { return {tensor[first]}; }
  __device__ Floats<1> load(Values tensor) const { return {{tensor[first]}}; }
  __device__ void store(Results tensor, const Floats<1>& values) const { tensor.set(first, values[0]); }
};

/// Interleaves the runs of `range` among `threads` threads, at least `wide_lanes` of them, and visits those of number
/// `thread` in rising order.
template <typename Visit>
__device__ void for_each_run(const Range& range, int64_t thread, int64_t threads, Visit visit) {
  const int64_t wide_begin = std::min(round_up<int64_t>(range.begin, wide_lanes), range.end);
  const int64_t wide_end = std::max(range.end / wide_lanes * wide_lanes, wide_begin);
  if (range.begin + thread < wide_begin) visit(Run<1>{range.begin + thread});
  for (int64_t first = wide_begin + (thread * wide_lanes); first < wide_end; first += threads * wide_lanes) {
    visit(Run<wide_lanes>{first});
  }
  if (wide_end + thread < range.end) visit(Run<1>{wide_end + thread});
}

/// A grid-stride loop over a whole tensor, on a grid that `blocks_for_wides` sizes.
template <typename Visit>
__device__ void for_each_run(int64_t count, Visit visit) {
  for_each_run(Range{0, count}, grid_thread(), grid_threads(), visit);
}

}  // namespace lockstep::cuda
