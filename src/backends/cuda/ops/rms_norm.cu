#include <cmath>

#include "backends/cuda/common/runs.cuh"
#include "backends/cuda/common/unit_reduction.cuh"
#include "backends/cuda/kernels.hpp"
#include "backends/cuda/ops/epilogue.hpp"
#include "lockstep/ops/norms.hpp"

namespace lockstep::cuda {
namespace {

/// The rows of a tensor that is normalised. `Count` must divide their width. A row is read twice, the second time from
/// the cache, and a thread has the same columns both times.
struct RmsRows {
  template <typename Team, int Count, typename Visit>
  __device__ void for_each_column(int64_t row, Visit visit) const {
    for (int64_t column = int64_t{Team::member()} * Count; column < shape.width;
         column += int64_t{Team::threads} * Count) {
      visit(Run<Count>{(row * shape.width) + column}, Run<Count>{column});
    }
  }
  template <int Count>
  __device__ Floats<Count> weighted(Floats<Count> values, const Run<Count>& columns) const {
    if (!weight) return values;
    const Floats<Count> weights = columns.load(weight);
    for (int lane = 0; lane < Count; ++lane) values[lane] *= weights[lane];
    return values;
  }
  __device__ float mean_of(float sum) const { return sum / static_cast<float>(shape.width); }
  __device__ float inverse_root(float squares) const { return 1 / std::sqrt(mean_of(squares) + eps); }

  Rows shape;
  Values x;
  Values weight;  ///< Null if there is none.
  float eps;
};

template <typename Team, int Count>
__global__ void scale_rows(RmsRows rows, Results y) {
  for (int64_t row = Team::index(); row < rows.shape.count; row += Team::count()) {
    float squares = 0;
    rows.for_each_column<Team, Count>(row, [&](const Run<Count>& run, const Run<Count>& /*columns*/) {
      const Floats<Count> x = run.load(rows.x);
      for (int lane = 0; lane < Count; ++lane) squares += x[lane] * x[lane];
    });
    const float scale = rows.inverse_root(Team::reduce(squares, Sum()));
    rows.for_each_column<Team, Count>(row, [&](const Run<Count>& run, const Run<Count>& columns) {
      Floats<Count> normal = run.load(rows.x);
      for (int lane = 0; lane < Count; ++lane) normal[lane] *= scale;
      run.store(y, rows.weighted(normal, columns));
    });
  }
}

struct RmsGradients {
  Values dy;
  Results dx;
  Values addend;    ///< May be null, as may the next two.
  Results rounded;  ///< A second dx.
  float* scales;    ///< Each row's, for the weight's gradient.
};

template <typename Team, int Count>
__global__ void differentiate_rows(RmsRows rows, RmsGradients to) {
  for (int64_t row = Team::index(); row < rows.shape.count; row += Team::count()) {
    Pair<float> sums{};
    rows.for_each_column<Team, Count>(row, [&](const Run<Count>& run, const Run<Count>& columns) {
      const Floats<Count> x = run.load(rows.x);
      const Floats<Count> dnormal = rows.weighted(run.load(to.dy), columns);
      for (int lane = 0; lane < Count; ++lane) sums = sums + Pair<float>{x[lane] * x[lane], dnormal[lane] * x[lane]};
    });
    sums = Team::reduce(sums, Sum());
    const float scale = rows.inverse_root(sums.first);
    const float along = rows.mean_of(sums.second) * scale;
    if (to.scales != nullptr && Team::member() == 0) to.scales[row] = scale;
    rows.for_each_column<Team, Count>(row, [&](const Run<Count>& run, const Run<Count>& columns) {
      Floats<Count> dx = to.addend ? run.load(to.addend) : Floats<Count>{};
      const Floats<Count> x = run.load(rows.x);
      const Floats<Count> dnormal = rows.weighted(run.load(to.dy), columns);
      for (int lane = 0; lane < Count; ++lane) dx[lane] += (dnormal[lane] - (x[lane] * scale * along)) * scale;
      run.store(to.dx, dx);
      if (to.rounded) run.store(to.rounded, dx);
    });
  }
}

struct ScaleSums : Sum {
  using Partial = float;
  __device__ static float empty() { return 0; }
  __device__ float of(float dy, float x, int64_t row) const { return dy * (x * scales[row]); }
  __device__ void finish(int64_t column, float sum) const { dweight.put(column, sum); }

  const float* scales;
  Sums dweight;
};

const char* why_rows_are_slow(const Rows& rows) {
  return rows.width % wide_lanes == 0 ? "" : "its width is no multiple of 8";
}

}  // namespace

Kernel prepare_rms_norm(const KernelRequest& request, Context& /*context*/) {
  const auto eps = static_cast<float>(request.op_as<ops::RmsNorm>().eps);
  const Rows shape = rows_of(request.inputs[0]);
  // A product is nearly always what reads the result.
  return with_launch({.input_precisions = {request.input_precisions[0]},
                      .output_precisions = {request.precision},
                      .may_overwrite_input = true,
                      .slow_path = why_rows_are_slow(shape)},
                     [=](const Call& call) {
                       const RmsRows rows{.shape = shape, .x = call.values(0), .weight = call.values(1), .eps = eps};
                       with_team(shape.count, shape.width, [&]<typename Team>(Team, int64_t blocks) {
                         const auto scale =
                             shape.width % wide_lanes == 0 ? scale_rows<Team, wide_lanes> : scale_rows<Team, 1>;
                         launch(scale, blocks, call.stream, rows, call.results(0));
                       });
                     });
}

// In a decoder, the gradient is added to the residual stream's, and that sum is rounded for products: all in one pass.
Kernel prepare_rms_norm_gradient(const KernelRequest& request, Context& /*context*/) {
  const auto& op = request.op_as<ops::RmsNormGradient>();
  const Rows shape = rows_of(request.inputs[1]);
  const UnitReduction<ScaleSums> sums({.outer = shape.count, .units = shape.width});
  const Precision dx = precision_after(request.epilogue, request.input_precisions[1], request);
  const bool feeds_product =
      std::ranges::any_of(request.readers, [](std::string_view reader) { return reader.starts_with("linear"); });
  Kernel kernel{.input_precisions = {request.input_precisions[0], request.input_precisions[1]},
                .output_precisions = {dx},
                .workspace_bytes = op.of_weight ? sums.workspace_bytes() + (shape.count * sizeof(float)) : 0,
                .may_overwrite_input = !op.of_weight,
                .accumulated = request.accumulated_from(1),
                .gives_bf16_copy = request.precision == Precision::bf16 && dx == Precision::fp32 && feeds_product,
                .slow_path = why_rows_are_slow(shape)};
  kernel.input_precisions.resize(request.op_inputs());
  if (!request.epilogue.empty()) kernel.input_precisions.push_back(request.input_precisions.back());
  kernel.output_precisions.resize(request.outputs.size());
  kernel.output_precisions.push_back(Precision::bf16);

  return with_launch(
      std::move(kernel), [=, eps = static_cast<float>(op.eps), of_weight = op.of_weight, inputs = request.op_inputs(),
                          outputs = request.outputs.size()](const Call& call) {
        const RmsRows rows{
            .shape = shape, .x = call.values(1), .weight = inputs > 2 ? call.values(2) : Values(), .eps = eps};
        const RmsGradients to{.dy = call.values(0),
                              .dx = call.results(0),
                              .addend = call.values(inputs),
                              .rounded = call.results(outputs),
                              .scales = of_weight ? call.workspace<float>(sums.workspace_bytes()) : nullptr};
        with_team(shape.count, shape.width, [&]<typename Team>(Team, int64_t blocks) {
          const auto differentiate =
              shape.width % wide_lanes == 0 ? differentiate_rows<Team, wide_lanes> : differentiate_rows<Team, 1>;
          launch(differentiate, blocks, call.stream, rows, to);
        });
        if (of_weight) sums.run(call, to.dy, {.scales = to.scales, .dweight = call.sums(1)}, rows.x);
      });
}

}  // namespace lockstep::cuda
