// Permute, slice, pad and constant.

#include <memory>

#include "backends/cuda/call.hpp"
#include "backends/cuda/kernels.hpp"
#include "backends/cuda/memory.hpp"
#include "backends/cuda/primitives/views.cuh"
#include "lockstep/device/primitive_plans.hpp"

namespace lockstep::cuda {
namespace {

enum class ViewIs { source, target };

template <typename Index>
struct StridedCopy {
  DeviceView<Index> view;
  ViewIs role;
  int64_t count;
  size_t element_bytes;
};

template <typename Index>
__global__ void copy_strided(const __grid_constant__ StridedCopy<Index> copy, const void* from, void* to) {
  with_element(copy.element_bytes, [&]<typename Element>(Element) {
    for (int64_t i = grid_thread(); i < copy.count; i += grid_threads()) {
      const int64_t offset = copy.view.offset_of(i);
      const bool reads_view = copy.role == ViewIs::source;
      static_cast<Element*>(to)[reads_view ? i : offset] = static_cast<const Element*>(from)[reads_view ? offset : i];
    }
  });
}

// Joins neighbouring elements into ones of up to 16 bytes, as far as the view keeps them together and aligned.
void widen_elements(CopyPlan& plan) {
  std::vector<StridedView::Axis>& axes = plan.view.axes;
  const auto is_even = [](StridedView::Axis axis) { return axis.stride % 2 == 0; };
  while (plan.element_bytes < sizeof(uint4) && axes.back().stride == 1 && axes.back().size % 2 == 0 &&
         plan.view.offset % 2 == 0 && std::all_of(axes.begin(), axes.end() - 1, is_even)) {
    for (StridedView::Axis& axis : axes) axis.stride /= 2;
    axes.back() = {axes.back().size / 2, 1};
    plan.view.offset /= 2;
    plan.element_bytes *= 2;
  }
}

Kernel strided_kernel(CopyPlan plan, ViewIs role) {
  widen_elements(plan);
  return with_index(plan.view.elements(), [&]<typename Index>(Index) {
    const StridedCopy<Index> copy{DeviceView<Index>(plan.view), role, plan.view.elements(), plan.element_bytes};
    return with_launch(plan.kernel, [copy](const Call& call) {
      launch(copy_strided<Index>, blocks_for(copy.count), call.stream, copy, call.input<void>(0), call.output<void>(0));
    });
  });
}

struct TiledCopy {
  static constexpr int side = warp_threads;

  TiledCopy(const Transposition& matrices, size_t bytes)
      : sources(matrices.sources),
        targets(matrices.targets),
        rows(matrices.rows),
        columns(matrices.columns),
        down(divide_up<int64_t>(rows.size, side)),
        across(divide_up<int64_t>(columns.size, side)),
        tiles(matrices.sources.elements() * down * across),
        element_bytes(bytes) {}

  DeviceView<int64_t> sources;
  DeviceView<int64_t> targets;
  StridedView::Axis rows;
  StridedView::Axis columns;
  int64_t down;
  int64_t across;
  int64_t tiles;
  size_t element_bytes;
};

template <typename Element>
__device__ void transpose_tiles(const TiledCopy& copy, const Element* from, Element* to,
                                uint32_t (&tile)[TiledCopy::side][TiledCopy::side + 1]) {
  const auto lane = static_cast<int>(threadIdx.x % warp_threads);
  const auto warp = static_cast<int>(threadIdx.x / warp_threads);
  for (int64_t index = blockIdx.x; index < copy.tiles; index += gridDim.x) {
    const int64_t left = index % copy.across * TiledCopy::side;
    const int64_t top = index / copy.across % copy.down * TiledCopy::side;
    const int64_t matrix = index / copy.across / copy.down;
    const Element* source = from + copy.sources.offset_of(matrix) + (top * copy.rows.stride) + left;
    Element* target = to + copy.targets.offset_of(matrix) + (left * copy.columns.stride) + top;
    for (int row = warp; row < TiledCopy::side; row += block_warps) {
      if (top + row >= copy.rows.size || left + lane >= copy.columns.size) break;
      tile[row][lane] = source[(row * copy.rows.stride) + lane];
    }
    __syncthreads();
    for (int column = warp; column < TiledCopy::side; column += block_warps) {
      if (left + column >= copy.columns.size || top + lane >= copy.rows.size) break;
      target[(column * copy.columns.stride) + lane] = static_cast<Element>(tile[lane][column]);
    }
    __syncthreads();
  }
}

// A tile passes through shared memory, so that both the reads and the writes are coalesced.
__global__ void copy_tiles(const __grid_constant__ TiledCopy copy, const void* from, void* to) {
  // The extra column puts the values of each column into different banks.
  __shared__ uint32_t tile[TiledCopy::side][TiledCopy::side + 1];
  with_element(copy.element_bytes, [&]<typename Element>(Element) {
    if constexpr (sizeof(Element) <= sizeof(uint32_t)) {
      transpose_tiles(copy, static_cast<const Element*>(from), static_cast<Element*>(to), tile);
    }
  });
}

Kernel kernel_that_reads(const CopyPlan& plan) {
  const std::optional<Transposition> matrices = Transposition::of(plan.view);
  if (!matrices || plan.element_bytes > sizeof(uint32_t)) return strided_kernel(plan, ViewIs::source);
  const TiledCopy copy(*matrices, plan.element_bytes);
  return with_launch(plan.kernel, [copy](const Call& call) {
    launch(copy_tiles, std::min(copy.tiles, max_blocks), call.stream, copy, call.input<void>(0), call.output<void>(0));
  });
}

}  // namespace

Kernel prepare_permute(const KernelRequest& request, Context& /*context*/) {
  return kernel_that_reads(CopyPlan::of_permute(request));
}

Kernel prepare_slice(const KernelRequest& request, Context& /*context*/) {
  return kernel_that_reads(CopyPlan::of_slice(request));
}

Kernel prepare_pad(const KernelRequest& request, Context& /*context*/) {
  CopyPlan plan = CopyPlan::of_pad(request);
  const size_t bytes = request.outputs[0].elements() * plan.element_bytes;
  plan.kernel = with_launch(plan.kernel, [bytes](const Call& call) { call.queue.zero(call.output<void>(0), bytes); });
  return strided_kernel(plan, ViewIs::target);
}

Kernel prepare_constant(const KernelRequest& request, Context& /*context*/) {
  return with_launch({}, [bytes = Uploaded(request.op_as<ops::Constant>().bytes)](const Call& call) {
    call.queue.copy(call.output<void>(0), bytes.table().rows, bytes.table().count);
  });
}

}  // namespace lockstep::cuda
