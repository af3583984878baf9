#include "lockstep/ops/statistics.hpp"

#include <cmath>

#include "backends/cuda/common/segments.cuh"
#include "backends/cuda/common/unit_reduction.cuh"
#include "backends/cuda/kernels.hpp"
#include "backends/cuda/stream.hpp"
#include "lockstep/ops/loss.hpp"

namespace lockstep::cuda {
namespace {

struct TermSums {
  double loss;
  double targets;
  double hits;
  double count;

  __device__ TermSums operator+(const TermSums& other) const {
    return {loss + other.loss, targets + other.targets, hits + other.hits, count + other.count};
  }
};

// For one team.
template <typename Team>
__global__ void add_terms(const ops::LossTerm* terms, int64_t rows, ops::LossSums* totals) {
  if (Team::index() > 0) return;
  TermSums sums{};
  for (int64_t row = Team::member(); row < rows; row += Team::threads) {
    sums = sums + TermSums{terms[row].loss, terms[row].targets, terms[row].hits, terms[row].count};
  }
  sums = Team::reduce(sums, Sum());
  if (Team::member() > 0) return;
  totals->loss += sums.loss;
  totals->targets += sums.targets;
  totals->hits += sums.hits;
  totals->count += sums.count;
}

__global__ void flag_nonfinite(const float* values, int64_t count, ops::LossSums* totals) {
  bool finite = true;
  for_each_value(values, Range{0, count}, grid_thread(), grid_threads(),
                 [&](int64_t /*index*/, float value) { finite &= std::isfinite(value); });
  // Threads that race here all store the same value.
  if (!finite) totals->nonfinite = 1;
}

struct SquareSum : Sum {
  using Partial = double;
  __device__ static double empty() { return 0; }
  __device__ static double of(double value) { return value * value; }
  __device__ void finish(int64_t segment, double sum) const { sums[segment] = sum; }

  double* sums;
};

struct Summariser {
  struct Partial {
    float min;
    float max;
    int64_t live;
  };

  __device__ static Partial empty() { return {INFINITY, -INFINITY, 0}; }
  __device__ Partial of(float value) const { return {value, value, value > live_above && value < live_below ? 1 : 0}; }
  // fmin and fmax pass over a NaN.
  __device__ Partial operator()(const Partial& a, const Partial& b) const {
    return {std::fmin(a.min, b.min), std::fmax(a.max, b.max), a.live + b.live};
  }
  __device__ void finish(int64_t unit, const Partial& all) const {
    summaries[unit] = {all.min, all.max, static_cast<float>(static_cast<double>(all.live) / values_per_unit)};
  }

  float live_above;
  float live_below;
  double values_per_unit;
  ops::UnitSummary* summaries;
};

}  // namespace

Kernel prepare_add_to_loss_sums(const KernelRequest& request, Context& /*context*/) {
  return {.launch = [rows = request.inputs[0].shape[0]](Stream& stream, const KernelArguments& arguments) {
    with_team(1, rows, [&]<typename Team>(Team, int64_t blocks) {
      launch(add_terms<Team>, blocks, handle_of(stream), arguments.input<ops::LossTerm>(0), rows,
             arguments.output<ops::LossSums>(0));
    });
  }};
}

Kernel prepare_check_finite(const KernelRequest& request, Context& /*context*/) {
  return {.launch = [count = request.inputs[0].elements()](Stream& stream, const KernelArguments& arguments) {
    launch(flag_nonfinite, blocks_for_quads(count), handle_of(stream), arguments.input(0), count,
           arguments.output<ops::LossSums>(0));
  }};
}

Kernel prepare_sum_squares(const KernelRequest& request, Context& /*context*/) {
  const SegmentTable table(request.op_as<ops::SumSquares>().segments);
  return {.workspace_bytes = table.piece_count() * sizeof(double),
          .launch = [table](Stream& stream, const KernelArguments& arguments) {
            table.reduce(handle_of(stream), arguments.input(0), static_cast<double*>(arguments.workspace),
                         SquareSum{.sums = arguments.output<double>(0)});
          }};
}

Kernel prepare_unit_statistics(const KernelRequest& request, Context& /*context*/) {
  const auto& op = request.op_as<ops::UnitStatistics>();
  const Shape& x = request.inputs[0].shape;
  const Layout layout = request.input_layouts[0];
  const Units units = units_of(x, x.size() == 4 ? 1 : x.size() - 1, layout);
  const UnitReduction<Summariser> reduction(units);
  Kernel kernel{.input_layouts = {layout},
                .input_precisions = request.input_precisions,
                .workspace_bytes = reduction.workspace_bytes()};
  return with_launch(std::move(kernel), [=](const Call& call) {
    reduction.run(call, call.values(0),
                  {.live_above = op.live_above,
                   .live_below = op.live_below,
                   .values_per_unit = static_cast<double>(units.outer * units.inner),
                   .summaries = call.output<ops::UnitSummary>(0)});
  });
}

}  // namespace lockstep::cuda
