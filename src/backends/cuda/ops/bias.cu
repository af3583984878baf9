#include "lockstep/ops/bias.hpp"

#include "backends/cuda/common/unit_reduction.cuh"
#include "backends/cuda/common/wide.cuh"
#include "backends/cuda/kernels.hpp"

namespace lockstep::cuda {
namespace {

struct BiasSum : Sum {
  using Partial = float;
  __device__ static float empty() { return 0; }
  __device__ static float of(float value) { return value; }
  __device__ void finish(int64_t unit, float sum) const { sums.put(unit, sum); }

  Sums sums;
};

// So many loads of a thread are on their way at once, since a sum alone would leave it waiting for each.
constexpr int rows_at_once = 4;

// As `reduce_slices`, in wide runs.
__global__ void sum_wide_slices(Values tensor, Rows rows, int64_t slices, float* partials) {
  const int64_t step = slices * rows.width;
  const int64_t end = rows.count * rows.width;
  for (int64_t first = grid_thread() * wide_lanes; first < step; first += grid_threads() * wide_lanes) {
    Wide sums{};
    for (int64_t index = first; index < end; index += rows_at_once * step) {
      Fetched fetched[rows_at_once]{};
      for (int row = 0; row < rows_at_once; ++row) {
        if (index + (row * step) < end) fetched[row] = fetch_wide(tensor, index + (row * step));
      }
      for (const Fetched& row : fetched) {
        const Wide values = row.unpack();
        for (int lane = 0; lane < wide_lanes; ++lane) sums[lane] += values[lane];
      }
    }
    store_wide(partials, first, sums);
  }
}

}  // namespace

Kernel prepare_bias_gradient(const KernelRequest& request, Context& /*context*/) {
  const size_t axis = request.op_as<ops::BiasGradient>().axis;
  const Layout layout = axis == 1 ? request.input_layouts[0] : Layout::row_major;
  const Units dy = units_of(request.inputs[0].shape, axis, layout);
  const UnitReduction<BiasSum> reduction(dy);
  Kernel kernel{.input_layouts = {layout},
                .input_precisions = request.input_precisions,
                .workspace_bytes = reduction.workspace_bytes(),
                .accumulated = request.accumulated};
  return with_launch(std::move(kernel), [reduction, rows = Rows{dy.outer, dy.units * dy.inner}](const Call& call) {
    const BiasSum sum{.sums = call.sums(0)};
    if (rows.width % wide_lanes != 0) return reduction.run(call, call.values(0), sum);
    const Units& partials = reduction.partials();
    launch(sum_wide_slices, blocks_for_wides(partials.count()), call.stream, call.values(0), rows, partials.outer,
           call.workspace<float>());
    finish_partials(call, partials, sum);
  });
}

}  // namespace lockstep::cuda
