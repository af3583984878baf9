// In a transformer, this gradient is added to the residual stream's, and that sum is then rounded for two products and
// summed for a bias. One kernel does all four, so that it reads and writes each tensor once. cuDNN has no such fusion.

#include <array>

#include "backends/cuda/common/unit_reduction.cuh"
#include "backends/cuda/common/wide.cuh"
#include "backends/cuda/kernels.hpp"
#include "backends/cuda/ops/epilogue.hpp"
#include "lockstep/ops/layer_norm.hpp"

namespace lockstep::cuda {
namespace {

struct Saved {
  const float* means;
  const float* inverse_stds;

  __device__ float normal(float x, int64_t row) const { return (x - means[row]) * inverse_stds[row]; }
};

// The fused kernel keeps a row in its team's registers, in so many wide runs for each thread at most.
constexpr int most_runs = 4;
constexpr int64_t widest_for_a_warp = int64_t{Warp::threads} * most_runs * wide_lanes;
constexpr int64_t widest_fused = int64_t{Block::threads} * most_runs * wide_lanes;
// About two for each multiprocessor, which holds one or two. More would only leave more partial sums.
constexpr int64_t most_fused_blocks = 256;

// The sums over rows. Each block leaves its own, as [column_sums, width].
enum ColumnSum : uint8_t { for_weight, for_bias, of_result, column_sums };

struct Fused {
  Rows rows;
  Values dy;
  Values x;
  Saved saved;
  const float* weight;  ///< Null for none, as are the next two.
  Values addend;
  Bf16* rounded;
  Results dx;
  float* partials;
};

// A thread keeps the same columns for all its rows.
template <typename Team, int Runs>
struct Columns {
  int width;

  template <typename Visit>
  __device__ __forceinline__ void for_each(Visit visit) const {
    [&]<int... Run>(std::integer_sequence<int, Run...>) {
      const int first = Team::member() * wide_lanes;
      constexpr int step = Team::threads * wide_lanes;
      ((first + (Run * step) < width ? visit(Run, first + (Run * step)) : void()), ...);
    }(std::make_integer_sequence<int, Runs>());
  }
};

template <typename Team, int Runs>
__device__ __forceinline__ void fuse_row(const Fused& fused, int64_t row, Wide (&sums)[column_sums][Runs]) {
  const Columns<Team, Runs> columns{static_cast<int>(fused.rows.width)};
  const int64_t begin = fused.rows.range(row).begin;
  Fetched dy[Runs]{};
  Fetched x[Runs]{};
  Fetched addend[Runs]{};
  columns.for_each([&](int run, int column) {
    dy[run] = fetch_wide(fused.dy, begin + column);
    x[run] = fetch_wide(fused.x, begin + column);
    if (fused.addend) addend[run] = fetch_wide(fused.addend, begin + column);
  });
  const float mean = fused.saved.means[row];
  const float inverse_std = fused.saved.inverse_stds[row];

  Wide gradient[Runs]{};
  Wide normal[Runs]{};
  Pair<float> along{};
  columns.for_each([&](int run, int column) {
    const Wide weight = fused.weight != nullptr ? load_wide(fused.weight, column) : Wide{{1, 1, 1, 1, 1, 1, 1, 1}};
    gradient[run] = dy[run].unpack();
    normal[run] = x[run].unpack();
    for (int lane = 0; lane < wide_lanes; ++lane) {
      normal[run][lane] = (normal[run][lane] - mean) * inverse_std;
      sums[for_weight][run][lane] += gradient[run][lane] * normal[run][lane];
      sums[for_bias][run][lane] += gradient[run][lane];
      gradient[run][lane] *= weight[lane];
      along = along + Pair<float>{gradient[run][lane], gradient[run][lane] * normal[run][lane]};
    }
  });
  along = Team::reduce(along, Sum());

  const float inverse_width = 1 / static_cast<float>(columns.width);
  columns.for_each([&](int run, int column) {
    Wide dx = addend[run].unpack();
    for (int lane = 0; lane < wide_lanes; ++lane) {
      dx[lane] +=
          (gradient[run][lane] - ((along.first + (normal[run][lane] * along.second)) * inverse_width)) * inverse_std;
      sums[of_result][run][lane] += dx[lane];
    }
    store_wide(fused.dx, begin + column, dx);
    if (fused.rounded != nullptr) store_wide(fused.rounded, begin + column, dx);
  });
}

// Writes one of the block's sums over its rows.
template <typename Team, int Runs>
__device__ __forceinline__ void leave_sum(const Wide (&mine)[Runs], int width, float* partial) {
  const Columns<Team, Runs> columns{width};
  if constexpr (Team::threads == block_threads) {
    columns.for_each([&](int run, int column) { store_wide(partial, column, mine[run]); });
  } else {
    alignas(16) __shared__ float of_warp[block_warps][Runs * warp_threads * wide_lanes];
    columns.for_each([&](int run, int column) { store_wide(of_warp[threadIdx.x / warp_threads], column, mine[run]); });
    __syncthreads();
    for (int column = static_cast<int>(threadIdx.x); column < width; column += block_threads) {
      float sum = 0;
      for (const auto& sums : of_warp) sum += sums[column];
      partial[column] = sum;
    }
    // The next sum writes to the same memory.
    __syncthreads();
  }
}

template <typename Team, int Runs>
__global__ void __launch_bounds__(block_threads) fuse_rows(const __grid_constant__ Fused fused) {
  Wide sums[column_sums][Runs]{};
  for (int64_t row = Team::index(); row < fused.rows.count; row += Team::count()) fuse_row<Team>(fused, row, sums);
  const auto width = static_cast<int>(fused.rows.width);
  float* partials = fused.partials + (int64_t{blockIdx.x} * column_sums * width);
  leave_sum<Team>(sums[for_weight], width, partials + (for_weight * width));
  leave_sum<Team>(sums[for_bias], width, partials + (for_bias * width));
  leave_sum<Team>(sums[of_result], width, partials + (of_result * width));
}

struct FinishColumns : Sum {
  using Partial = float;
  __device__ static float empty() { return 0; }
  __device__ void finish(int64_t unit, float sum) const {
    const Sums output = unit < width ? dweight : unit < 2 * width ? dbias : row_sums;
    if (output.data != nullptr) output.put(unit % width, sum);
  }

  int64_t width;
  Sums dweight;  ///< Each may be null.
  Sums dbias;
  Sums row_sums;
};

bool can_fuse(const Rows& rows) { return rows.width % wide_lanes == 0 && rows.width <= widest_fused; }

Kernel fused_kernel(const KernelRequest& request, const Rows& rows) {
  const bool by_warps = rows.width <= widest_for_a_warp;
  const int64_t team = by_warps ? Warp::threads : Block::threads;
  const std::array kernels =
      by_warps ? std::array{fuse_rows<Warp, 1>, fuse_rows<Warp, 2>, fuse_rows<Warp, 3>, fuse_rows<Warp, 4>}
               : std::array{fuse_rows<Block, 1>, fuse_rows<Block, 2>, fuse_rows<Block, 4>, fuse_rows<Block, 4>};
  const auto fuse = kernels.at(divide_up(rows.width, team * wide_lanes) - 1);
  const Units partials{.outer = std::min(blocks_for(rows.count * team), most_fused_blocks),
                       .units = column_sums * rows.width};

  const bool has_weight = request.op_inputs() > 4;
  const bool has_addend = !request.epilogue.empty();
  const Precision dx = precision_after(request.epilogue, request.input_precisions[1], request);
  const bool feeds_product =
      std::ranges::any_of(request.readers, [](std::string_view op) { return op.starts_with("linear"); });
  Kernel kernel{.input_precisions = {request.input_precisions[0], request.input_precisions[1]},
                .output_precisions = {dx},
                .workspace_bytes = partials.count() * sizeof(float),
                .accumulated = request.accumulated_from(1),
                .gives_bf16_copy = request.precision == Precision::bf16 && dx == Precision::fp32 && feeds_product};
  kernel.input_precisions.resize(request.op_inputs());
  if (has_addend) kernel.input_precisions.push_back(request.input_precisions.back());
  kernel.output_precisions.resize(request.outputs.size());
  kernel.output_precisions.push_back(Precision::bf16);

  return with_launch(std::move(kernel), [=, addend = request.op_inputs(), outputs = request.outputs.size(),
                                         sums_rows = request.sums_rows](const Call& call) {
    launch(fuse, partials.outer, call.stream,
           Fused{.rows = rows,
                 .dy = call.values(0),
                 .x = call.values(1),
                 .saved = {.means = call.input(2), .inverse_stds = call.input(3)},
                 .weight = has_weight ? call.input(4) : nullptr,
                 .addend = call.values(addend),
                 .rounded = call.output<Bf16>(outputs),
                 .dx = call.results(0),
                 .partials = call.workspace<float>()});
    if (outputs == 1) return;
    finish_partials(call, partials,
                    FinishColumns{.width = rows.width,
                                  .dweight = has_weight ? call.sums(1) : Sums(),
                                  .dbias = has_weight ? call.sums(2) : Sums(),
                                  .row_sums = sums_rows ? call.sums(outputs - 1) : Sums()});
  });
}

// For any width. `weight` may be null.
template <typename Team>
__global__ void input_gradients(Rows rows, Values dy, Values x, Saved saved, const float* weight, Results dx) {
  for (int64_t i = Team::index(); i < rows.count; i += Team::count()) {
    const int64_t begin = rows.range(i).begin;
    const auto for_each_column = [&](auto visit) {
      for (int64_t column = Team::member(); column < rows.width; column += Team::threads) {
        visit(begin + column, dy[begin + column] * (weight != nullptr ? weight[column] : 1),
              saved.normal(x[begin + column], i));
      }
    };
    Pair<float> sums{};
    for_each_column([&](int64_t /*index*/, float gradient, float normal) {
      sums = sums + Pair<float>{gradient, gradient * normal};
    });
    sums = Team::reduce(sums, Sum());
    const float inverse_width = 1 / static_cast<float>(rows.width);
    for_each_column([&](int64_t index, float gradient, float normal) {
      dx.set(index, (gradient - ((sums.first + (normal * sums.second)) * inverse_width)) * saved.inverse_stds[i]);
    });
  }
}

struct AffineSums : Sum {
  using Partial = Pair<float>;
  __device__ static Partial empty() { return {}; }
  __device__ Partial of(float dy, float x, int64_t row) const { return {dy * saved.normal(x, row), dy}; }
  __device__ void finish(int64_t column, const Partial& sums) const {
    dweight.put(column, sums.first);
    dbias.put(column, sums.second);
  }

  Saved saved;
  Sums dweight;
  Sums dbias;
};

Kernel general_kernel(const KernelRequest& request, const Rows& rows) {
  const bool has_weight = request.inputs.size() > 4;
  const UnitReduction<AffineSums> sums({.outer = rows.count, .units = rows.width});
  Kernel kernel{.input_precisions = {request.input_precisions[0], request.input_precisions[1]},
                .output_precisions = {request.input_precisions[1]},
                .workspace_bytes = has_weight ? sums.workspace_bytes() : 0,
                .accumulated = request.accumulated_from(1),
                .slow_path = rows.width > widest_fused ? fmt::format("it is wider than {}", widest_fused)
                                                       : "its width is no multiple of 8"};
  return with_launch(std::move(kernel), [=](const Call& call) {
    const Saved saved{.means = call.input(2), .inverse_stds = call.input(3)};
    with_team(rows.count, rows.width, [&]<typename Team>(Team, int64_t blocks) {
      launch(input_gradients<Team>, blocks, call.stream, rows, call.values(0), call.values(1), saved, call.input(4),
             call.results(0));
    });
    if (!has_weight) return;
    sums.run(call, call.values(0), {.saved = saved, .dweight = call.sums(1), .dbias = call.sums(2)}, call.values(1));
  });
}

}  // namespace

bool layer_norm_gradient_fuses(const KernelRequest& request) {
  return can_fuse(rows_of(request.inputs[1])) &&
         (request.epilogue.empty() || request.epilogue == std::vector{ops::PointwiseFunction::add});
}

Kernel prepare_layer_norm_gradient(const KernelRequest& request, Context& /*context*/) {
  const Rows rows = rows_of(request.inputs[1]);
  return can_fuse(rows) ? fused_kernel(request, rows) : general_kernel(request, rows);
}

}  // namespace lockstep::cuda
