#include "lockstep/ops/fixed_point.hpp"

#include <cmath>

#include "backends/cuda/common/segments.cuh"
#include "backends/cuda/kernels.hpp"
#include "backends/cuda/stream.hpp"

namespace lockstep::cuda {
namespace {

// Finds each segment's largest magnitude, counts what kind it is, and says whether the segment may be added.
struct RangeCheck {
  using Partial = float;
  __device__ static float empty() { return 0; }
  __device__ static float of(float value) { return std::isnan(value) ? INFINITY : std::fabs(value); }
  __device__ float operator()(float a, float b) const { return std::fmax(a, b); }

  __device__ void finish(int64_t segment, float magnitude) const {
    ops::FixedPointRange& range = ranges[segment];
    const double largest = magnitude * scales[segment];
    fits[segment] = largest <= limit;
    if (std::isinf(magnitude)) {
      range.nonfinite += 1;
      return;
    }
    if (largest > 0) range.nonzero += 1;
    if (largest >= ops::precise_magnitude) range.precise += 1;
    if (largest > limit) range.too_large += 1;
  }

  double limit;
  const double* scales;
  ops::FixedPointRange* ranges;
  bool* fits;
};

__global__ void add_pieces(const Piece* pieces, const float* gradients, const double* scales, const bool* fits,
                           int64_t* sums) {
  const Piece piece = pieces[blockIdx.x];
  if (!fits[piece.segment]) return;
  const double scale = scales[piece.segment];
  for_each_quad(piece.range, Block::member(), Block::threads, [&](const Quad& quad) {
    const Lanes<float> values = quad.load(gradients);
    Lanes<int64_t> totals = quad.load(sums);
    for (int lane = 0; lane < quad_lanes; ++lane) totals[lane] += std::llrint(values[lane] * scale);
    quad.store(sums, totals);
  });
}

__global__ void convert_pieces(const Piece* pieces, const int64_t* sums, const double* scales,
                               const ops::FixedPointRange* ranges, float* gradients) {
  const Piece piece = pieces[blockIdx.x];
  // A scale is a power of two, so its reciprocal is exact.
  const double factor = ranges[piece.segment].nonfinite > 0 ? NAN : 1 / scales[piece.segment];
  for_each_quad(piece.range, Block::member(), Block::threads, [&](const Quad& quad) {
    const Lanes<int64_t> totals = quad.load(sums);
    Lanes<float> values;
    for (int lane = 0; lane < quad_lanes; ++lane) {
      values[lane] = static_cast<float>(static_cast<double>(totals[lane]) * factor);
    }
    quad.store(gradients, values);
  });
}

}  // namespace

Kernel prepare_add_fixed_point(const KernelRequest& request, Context& /*context*/) {
  const auto& op = request.op_as<ops::AddFixedPoint>();
  const SegmentTable table(op.segments);
  return {.workspace_bytes = (table.piece_count() * sizeof(float)) + (op.segments.size() * sizeof(bool)),
          .launch = [table, limit = op.limit](Stream& stream, const KernelArguments& arguments) {
            auto* magnitudes = static_cast<float*>(arguments.workspace);
            const RangeCheck range_check{.limit = limit,
                                         .scales = arguments.input<double>(1),
                                         .ranges = arguments.output<ops::FixedPointRange>(1),
                                         .fits = reinterpret_cast<bool*>(magnitudes + table.piece_count())};
            table.reduce(handle_of(stream), arguments.input(0), magnitudes, range_check);
            launch(add_pieces, table.piece_count(), handle_of(stream), table.pieces(), arguments.input(0),
                   range_check.scales, range_check.fits, arguments.output<int64_t>(0));
          }};
}

Kernel prepare_from_fixed_point(const KernelRequest& request, Context& /*context*/) {
  const SegmentTable table(request.op_as<ops::FromFixedPoint>().segments);
  return {.launch = [table](Stream& stream, const KernelArguments& arguments) {
    launch(convert_pieces, table.piece_count(), handle_of(stream), table.pieces(), arguments.input<int64_t>(0),
           arguments.input<double>(1), arguments.input<ops::FixedPointRange>(2), arguments.output(0));
  }};
}

}  // namespace lockstep::cuda
