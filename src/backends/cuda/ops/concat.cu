#include "lockstep/ops/concat.hpp"

#include "backends/cuda/call.hpp"
#include "backends/cuda/common/launch.cuh"
#include "backends/cuda/kernels.hpp"
#include "backends/cuda/layout.hpp"

namespace lockstep::cuda {
namespace {

/// `width` neighbouring columns of two row-major matrices that have the same count of rows.
struct ColumnRange {
  struct Place {
    int64_t pitch = 0;  ///< The matrix's whole width.
    int64_t first = 0;
  };

  int64_t rows = 0;
  int64_t width = 0;
  Place from;
  Place to;
};

__global__ void copy_each(ColumnRange columns, Values from, Results to) {
  for (int64_t i = grid_thread(); i < columns.rows * columns.width; i += grid_threads()) {
    const int64_t row = i / columns.width;
    const int64_t column = i % columns.width;
    to.set((row * columns.to.pitch) + columns.to.first + column,
           from[(row * columns.from.pitch) + columns.from.first + column]);
  }
}

Layout layout_for(const KernelRequest& request, size_t axis) {
  return axis == 1 ? common_layout(request.input_layouts) : Layout::row_major;
}

// From a part to where it lies in the whole: `size` positions from `begin` on.
ColumnRange part_of(const Units& whole, int64_t begin, int64_t size) {
  return {.rows = whole.outer,
          .width = size * whole.inner,
          .from = {.pitch = size * whole.inner},
          .to = {.pitch = whole.units * whole.inner, .first = begin * whole.inner}};
}

void copy_columns(cudaStream_t stream, const ColumnRange& columns, Values from, Results to) {
  launch(copy_each, blocks_for(columns.rows * columns.width), stream, columns, from, to);
}

}  // namespace

Kernel prepare_concat(const KernelRequest& request, Context& /*context*/) {
  const size_t axis = request.op_as<ops::Concat>().axis;
  const Layout layout = layout_for(request, axis);
  const Units whole = units_of(request.outputs[0].shape, axis, layout);
  std::vector<ColumnRange> parts;
  int64_t begin = 0;
  for (const TensorType& input : request.inputs) {
    parts.push_back(part_of(whole, begin, input.shape[axis]));
    begin += input.shape[axis];
  }
  const bool any_fp32 = std::ranges::count(request.input_precisions, Precision::fp32) > 0;
  return with_launch({.input_layouts = std::vector(parts.size(), layout),
                      .output_layouts = {layout},
                      .input_precisions = request.input_precisions,
                      .output_precisions = {any_fp32 ? Precision::fp32 : Precision::bf16}},
                     [parts](const Call& call) {
                       for (size_t i = 0; i < parts.size(); ++i) {
                         copy_columns(call.stream, parts[i], call.values(i), call.results(0));
                       }
                     });
}

}  // namespace lockstep::cuda
