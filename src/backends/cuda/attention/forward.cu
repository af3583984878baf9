#include <cmath>

#include "backends/cuda/attention/head.cuh"

namespace lockstep::cuda {
namespace {

// Keys and values in rows of [samples, rows, 2, kv_heads, head's width]. Without one, they are qkv's own.
struct Cache {
  float* data = nullptr;
  int64_t rows = 0;
  const int32_t* first_position = nullptr;

  __device__ int64_t position_of(int64_t token) const { return token + (data != nullptr ? *first_position : 0); }
  __device__ bool has_row(int64_t position) const { return data == nullptr || (position >= 0 && position < rows); }
  __device__ Matrix within(const AttentionProblem& problem, const Head& head, int64_t part) const {
    return {.origin = (((head.sample * rows * 2) + part) * problem.kv_width()) + (head.kv_head() * problem.head_width),
            .pitch = 2 * problem.kv_width(),
            .rows = rows,
            .columns = problem.head_width};
  }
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
__global__ void attend(AttentionProblem problem, ops::SequenceInputs inputs, Qkv<Values> qkv, Cache cache, Results y,
                       float* log_sums) {
  __shared__ Tiles tiles;
  const Head head(problem, inputs);
  const int64_t tokens = head.sequence.length;
  if (head.top >= tokens) return;
  const int64_t position = cache.position_of(head.top);
  Matrix keys = head.keys();
  Matrix values = head.values();
  if (cache.data != nullptr) {
    keys = cache.within(problem, head, 0);
    values = cache.within(problem, head, 1);
    qkv.keys = qkv.values = Values{cache.data};
  }
  if (problem.causal) {
    // Later rows of a cache may hold NaN, which even a weight of 0 would spread.
    keys.rows = values.rows = std::min(keys.rows, position + std::min(tokens - head.top, int64_t{tile_size}));
  }

  std::array<RunningSoftmax, patch_size> softmax;
  Patch result{};
  // Each query sees a key of the first tile, so its largest score is finite from then on.
  for (int64_t key = problem.first_seen(position); key < keys.rows; key += tile_size) {
    Patch weights = dot_rows(tiles, qkv.queries, head.queries().from(head.top), qkv.keys, keys.from(key));
    for_each_cell([&](int i, int j) {
      const int64_t mine = key + tile_column(j);
      const bool seen = mine < keys.rows && head.sees(position + tile_row(i), mine);
      weights[i][j] = seen ? weights[i][j] * problem.scale : -INFINITY;
    });
    for (int i = 0; i < patch_size; ++i) {
      const float shrink = softmax[i].take(weights[i]);
      for (float& value : result[i]) value *= shrink;
    }
    for_each_cell([&](int i, int j) { weights[i][j] *= head.mask(head.top + tile_row(i), key + tile_column(j)); });
    add_weighted_rows(tiles, weights, qkv.values, values.from(key, head.left), result);
  }

  for (int i = 0; i < patch_size; ++i) {
    const int64_t query = head.top + tile_row(i);
    const float sum = RowTeam::reduce(softmax[i].sum, Sum());
    for (float& value : result[i]) value = cache.has_row(position + tile_row(i)) ? value / sum : NAN;
    if (log_sums != nullptr && query < tokens && head.left == 0 && RowTeam::member() == 0) {
      log_sums[head.log_sum_of(query)] = softmax[i].largest + std::log(sum);
    }
  }
  store(y, head.outputs().from(head.top, head.left), result);
}

__global__ void remember(AttentionProblem problem, Qkv<Values> qkv, Cache cache) {
  const int64_t width = problem.kv_width();
  for (int64_t i = grid_thread(); i < problem.rows * width; i += grid_threads()) {
    const int64_t row = i / width;
    const int64_t position = cache.position_of(row % problem.longest);
    if (!cache.has_row(position)) continue;
    float* to = cache.data + (((row / problem.longest * cache.rows) + position) * 2 * width) + (i % width);
    to[0] = qkv.keys[(row * problem.keys.pitch) + problem.keys.offset + (i % width)];
    to[width] = qkv.values[(row * problem.values.pitch) + problem.values.offset + (i % width)];
  }
}

}  // namespace

Kernel prepare_attention(const KernelRequest& request, Context& context) {
  const AttentionProblem problem(request, request.op_as<ops::Attention>().options, 0);
  Kernel own = attention_kernel(request, problem, request.precision);
  if (auto kernel = fused_attention(request, problem, context, own.slow_path)) return *std::move(kernel);
  return with_launch(std::move(own), [problem](const Call& call) {
    launch(attend, blocks_for_tiles(problem), call.stream, problem, problem.sequences_of(call), problem.qkv(call),
           Cache(), call.results(0), call.output(1));
  });
}

Kernel prepare_cached_attention(const KernelRequest& request, Context& /*context*/) {
  const AttentionProblem problem(request, request.op_as<ops::CachedAttention>().options,
                                 ops::CachedAttention::qkv_input);
  const int64_t rows = request.inputs[0].shape[1];
  return with_launch(attention_kernel(request, problem, request.precision), [=](const Call& call) {
    const Cache cache{.data = call.output(1), .rows = rows, .first_position = call.input<int32_t>(1)};
    launch(remember, blocks_for(problem.rows * problem.kv_width()), call.stream, problem, problem.qkv(call), cache);
    launch(attend, blocks_for_tiles(problem), call.stream, problem, ops::SequenceInputs(), problem.qkv(call), cache,
           call.results(0), nullptr);
  });
}

}  // namespace lockstep::cuda
