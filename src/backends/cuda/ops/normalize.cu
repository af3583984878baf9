#include "lockstep/ops/normalize.hpp"

#include <cmath>
#include <limits>

#include "backends/cuda/call.hpp"
#include "backends/cuda/common/divisor.cuh"
#include "backends/cuda/common/wide.cuh"
#include "backends/cuda/kernels.hpp"
#include "backends/cuda/memory.hpp"

namespace lockstep::cuda {
namespace {

constexpr int colours = 3;

// One Newton step makes the product the correctly rounded byte / 255, for each of the 256 bytes.
__device__ float normalized(uint32_t byte, const ops::ChannelScale& scale) {
  constexpr float reciprocal = 1.0F / 255;
  const auto value = static_cast<float>(byte);
  const float estimate = value * reciprocal;
  return (fmaf(fmaf(estimate, -255, value), reciprocal, estimate) - scale.mean) / scale.deviation;
}

// The input as [samples, channels, plane], where the plane is counted in what a thread takes at once.
template <typename Index>
struct Planes {
  Divisor<Index> size;
  Divisor<Index> channels;
  int64_t count;
};

// A thread takes eight bytes from each of `Group` planes, and writes them pixel by pixel.
template <int Group>
__global__ void normalize_by_eights(Planes<int32_t> groups, const ops::ChannelScale* scales, const uint2* x,
                                    Results y) {
  for (int64_t i = grid_thread(); i < groups.count; i += grid_threads()) {
    auto group = static_cast<int32_t>(i);
    const int32_t first = take_remainder(group, groups.size);
    uint2 bytes[Group];
    for (int plane = 0; plane < Group; ++plane)
      bytes[plane] = x[(((group * Group) + plane) * groups.size.value) + first];
    const int32_t channel = take_remainder(group, groups.channels) * Group;

    Wide values[Group];
    for (int plane = 0; plane < Group; ++plane) {
      const ops::ChannelScale scale = scales[channel + plane];
      for (int lane = 0; lane < wide_lanes; ++lane) {
        const uint32_t word = lane < 4 ? bytes[plane].x : bytes[plane].y;
        const int place = (lane * Group) + plane;
        values[place / wide_lanes][place % wide_lanes] = normalized((word >> (8 * (lane % 4))) & 0xFFU, scale);
      }
    }
    for (int part = 0; part < Group; ++part) store_wide(y, ((i * Group) + part) * wide_lanes, values[part]);
  }
}

__global__ void normalize_singly(Planes<int64_t> planes, const ops::ChannelScale* scales, const uint8_t* x, Results y) {
  for (int64_t i = grid_thread(); i < planes.count; i += grid_threads()) {
    int64_t plane = planes.size.divide(i);
    y.set(i, normalized(x[i], scales[take_remainder(plane, planes.channels)]));
  }
}

template <typename Index>
Planes<Index> planes_of(int64_t size, int64_t channels, int64_t count) {
  return {Divisor<Index>(size), Divisor<Index>(channels), count};
}

}  // namespace

Kernel prepare_normalize(const KernelRequest& request, Context& context) {
  ops::Normalize op = request.op_as<ops::Normalize>();
  const Shape& x = request.inputs[0].shape;
  const int64_t count = element_count(x);
  const bool fits_32_bits = count <= std::numeric_limits<int32_t>::max();
  const bool is_convolved = ops::only_convolutions(request.readers);
  const bool interleaves = is_convolved && context.convolution_layout(request) == Layout::channels_last &&
                           x[1] == colours && x[2] * x[3] % wide_lanes == 0 && fits_32_bits;
  if (interleaves) op.channels.resize(colours, ops::ChannelScale(op.channels.front()));

  Kernel kernel{.output_layouts = {interleaves ? Layout::channels_last : Layout::row_major},
                .output_precisions = {is_convolved ? request.precision : Precision::fp32}};
  const Uploaded scales(op.channels);
  const int64_t plane_size = op.plane_size(x);
  if (plane_size % wide_lanes != 0 || !fits_32_bits) {
    if (is_convolved)
      kernel.slow_path = fits_32_bits ? "an image's pixels are no multiple of 8" : "it needs 64-bit indices";
    const auto planes = planes_of<int64_t>(plane_size, std::ssize(op.channels), count);
    return with_launch(kernel, [planes, scales](const Call& call) {
      launch(normalize_singly, blocks_for(planes.count), call.stream, planes, scales.table().rows,
             call.input<uint8_t>(0), call.results(0));
    });
  }
  const int group = interleaves ? colours : 1;
  const auto groups =
      planes_of<int32_t>(plane_size / wide_lanes, std::ssize(op.channels) / group, count / wide_lanes / group);
  return with_launch(kernel, [groups, scales, interleaves](const Call& call) {
    launch(interleaves ? normalize_by_eights<colours> : normalize_by_eights<1>, blocks_for(groups.count), call.stream,
           groups, scales.table().rows, call.input<uint2>(0), call.results(0));
  });
}

}  // namespace lockstep::cuda
