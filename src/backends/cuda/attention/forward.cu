#include <cmath>

#include "backends/cuda/attention/head.cuh"

namespace lockstep::cuda {
namespace {

// The tensor whose last two parts are the keys and the values: qkv itself, or a cache.
struct Memory {
  Values tensor;
  int64_t rows;
  int64_t parts;
  const int32_t* first_position;  ///< Null for 0.

  __device__ int64_t position_of(int64_t token) const {
    return token + (first_position != nullptr ? *first_position : 0);
  }
  __device__ bool has_row(int64_t position) const { return position >= 0 && position < rows; }
};

struct Largest {
  __device__ float operator()(float a, float b) const { return std::fmax(a, b); }
};

// A query's softmax over the keys so far. A NaN is passed over by `largest`, and reaches the result through `sum`.
struct RunningSoftmax {
  float largest = -INFINITY;
  float sum = 0;  ///< Of this thread's columns.

  /// Turns scores into weights, and returns what the weights before them must be multiplied by.
  __device__ float take(std::array<float, patch_size>& scores) {
    const float before = largest;
    for (const float score : scores) largest = std::fmax(largest, score);
    largest = RowTeam::reduce(largest, Largest());
    const float shrink = std::exp(before - largest);
    sum *= shrink;
    for (float& score : scores) {
      score = std::exp(score - largest);
      sum += score;
    }
    return shrink;
  }
};

// `log_sums` may be null.
__global__ void attend(AttentionProblem problem, Values qkv, Memory memory, const uint64_t* sample_keys, Results y,
                       float* log_sums) {
  __shared__ Tiles tiles;
  const Head head(problem, sample_keys);
  const int64_t position = memory.position_of(head.top);
  Matrix keys = head.within(memory.rows, memory.parts, memory.parts - 2);
  Matrix values = head.within(memory.rows, memory.parts, memory.parts - 1);
  if (problem.causal) {
    // Later rows of a cache may hold NaN, which even a weight of 0 would spread.
    keys.rows = values.rows = std::min(memory.rows, position + std::min(problem.tokens - head.top, int64_t{tile_size}));
  }

  std::array<RunningSoftmax, patch_size> softmax;
  Patch result{};
  for (int64_t key = 0; key < keys.rows; key += tile_size) {
    Patch weights = dot_rows(tiles, qkv, head.queries().from(head.top), memory.tensor, keys.from(key));
    for_each_cell([&](int i, int j) {
      const int64_t mine = key + tile_column(j);
      const bool seen = mine < keys.rows && (!problem.causal || mine <= position + tile_row(i));
      weights[i][j] = seen ? weights[i][j] * problem.scale : -INFINITY;
    });
    for (int i = 0; i < patch_size; ++i) {
      const float shrink = softmax[i].take(weights[i]);
      for (float& value : result[i]) value *= shrink;
    }
    for_each_cell([&](int i, int j) { weights[i][j] *= head.mask(head.top + tile_row(i), key + tile_column(j)); });
    add_weighted_rows(tiles, weights, memory.tensor, values.from(key, head.left), result);
  }

  for (int i = 0; i < patch_size; ++i) {
    const int64_t query = head.top + tile_row(i);
    const float sum = RowTeam::reduce(softmax[i].sum, Sum());
    for (float& value : result[i]) value = memory.has_row(position + tile_row(i)) ? value / sum : NAN;
    if (log_sums != nullptr && query < problem.tokens && head.left == 0 && RowTeam::member() == 0) {
      log_sums[head.index_of(query)] = softmax[i].largest + std::log(sum);
    }
  }
  store(y, head.outputs().from(head.top, head.left), result);
}

__global__ void remember(AttentionProblem problem, Values qkv, Memory memory, float* cache) {
  const int64_t pitch = 2 * problem.width;
  for (int64_t i = grid_thread(); i < problem.samples * problem.tokens * pitch; i += grid_threads()) {
    const int64_t row = i / pitch;
    const int64_t position = memory.position_of(row % problem.tokens);
    if (!memory.has_row(position)) continue;
    cache[(((row / problem.tokens * memory.rows) + position) * pitch) + (i % pitch)] =
        qkv[i + ((row + 1) * problem.width)];
  }
}

Kernel in_precision_of(const KernelRequest& request) {
  return {.input_precisions = {request.precision}, .output_precisions = {request.precision}};
}

}  // namespace

Kernel prepare_attention(const KernelRequest& request, Context& context) {
  const ops::AttentionOptions& options = request.op_as<ops::Attention>().options;
  const AttentionProblem problem(request.inputs[0].shape, options);
  Kernel own = in_precision_of(request);
  if (auto kernel = fused_attention(problem, request.precision, context, own.slow_path)) return *std::move(kernel);
  return with_launch(std::move(own), [problem](const Call& call) {
    const Memory memory{.tensor = call.values(0), .rows = problem.tokens, .parts = 3, .first_position = nullptr};
    launch(attend, blocks_for_tiles(problem), call.stream, problem, call.values(0), memory, call.input<uint64_t>(1),
           call.results(0), call.output(1));
  });
}

Kernel prepare_cached_attention(const KernelRequest& request, Context& /*context*/) {
  const AttentionProblem problem(request.inputs[0].shape,
                                 {.heads = request.op_as<ops::CachedAttention>().heads, .causal = true});
  return with_launch(in_precision_of(request), [problem, rows = request.inputs[1].shape[1]](const Call& call) {
    const Memory cache{.tensor = call.values(1), .rows = rows, .parts = 2, .first_position = call.input<int32_t>(2)};
    launch(remember, blocks_for(problem.samples * problem.tokens * 2 * problem.width), call.stream, problem,
           call.values(0), cache, call.output(1));
    launch(attend, blocks_for_tiles(problem), call.stream, problem, call.values(0), cache, nullptr, call.results(0),
           nullptr);
  });
}

}  // namespace lockstep::cuda
