// With p the softmax's weights and m dropout's mask, a score's gradient is p · (m · dy·value − dy·y). The queries'
// gradients sum those along rows and the keys' along columns, so each has a kernel, and neither needs atomics.

#include <cmath>

#include "backends/cuda/attention/head.cuh"

namespace lockstep::cuda {
namespace {

struct Tensors {
  Values dy;
  Values qkv;
  const float* log_sums;
  const float* projections;  ///< dy·y, laid out like `log_sums`.
  const uint64_t* sample_keys;
  Results dqkv;
};

__global__ void project(AttentionProblem problem, Values dy, Values y, float* projections) {
  for (int64_t i = Warp::index(); i < problem.samples * problem.tokens * problem.heads; i += Warp::count()) {
    float sum = 0;
    for (int64_t index = (i * problem.head_width) + Warp::member(); index < (i + 1) * problem.head_width;
         index += Warp::threads) {
      sum += dy[index] * y[index];
    }
    sum = Warp::reduce(sum, Sum());
    const int64_t row = i / problem.heads;
    const int64_t head = (row / problem.tokens * problem.heads) + (i % problem.heads);
    if (Warp::member() == 0) projections[(head * problem.tokens) + (row % problem.tokens)] = sum;
  }
}

struct Cell {
  float weight;    ///< After dropout.
  float gradient;  ///< Of query·key.
};

// From query·key and dy·value.
__device__ Cell weigh(const AttentionProblem& problem, const Head& head, const Tensors& tensors, int64_t query,
                      int64_t key, float product, float along_value) {
  if (query >= problem.tokens || key >= problem.tokens || (problem.causal && key > query)) return {0, 0};
  const int64_t index = head.index_of(query);
  const float weight = std::exp((product * problem.scale) - tensors.log_sums[index]);
  const float mask = head.mask(query, key);
  return {weight * mask, weight * ((mask * along_value) - tensors.projections[index]) * problem.scale};
}

__global__ void query_gradients(AttentionProblem problem, Tensors tensors) {
  __shared__ Tiles tiles;
  const Head head(problem, tensors.sample_keys);
  const int64_t last_key = problem.causal ? head.top : problem.tokens - 1;
  Patch dqueries{};
  for (int64_t key = 0; key <= last_key; key += tile_size) {
    Patch scores = dot_rows(tiles, tensors.qkv, head.queries().from(head.top), tensors.qkv, head.keys().from(key));
    const Patch along =
        dot_rows(tiles, tensors.dy, head.outputs().from(head.top), tensors.qkv, head.values().from(key));
    for_each_cell([&](int i, int j) {
      scores[i][j] =
          weigh(problem, head, tensors, head.top + tile_row(i), key + tile_column(j), scores[i][j], along[i][j])
              .gradient;
    });
    add_weighted_rows(tiles, scores, tensors.qkv, head.keys().from(key, head.left), dqueries);
  }
  store(tensors.dqkv, head.queries().from(head.top, head.left), dqueries);
}

// Here a tile's rows are keys, and its columns queries.
__global__ void key_and_value_gradients(AttentionProblem problem, Tensors tensors) {
  __shared__ Tiles tiles;
  const Head head(problem, tensors.sample_keys);
  Patch dkeys{};
  Patch dvalues{};
  for (int64_t query = problem.causal ? head.top : 0; query < problem.tokens; query += tile_size) {
    Patch scores = dot_rows(tiles, tensors.qkv, head.keys().from(head.top), tensors.qkv, head.queries().from(query));
    Patch weights = dot_rows(tiles, tensors.qkv, head.values().from(head.top), tensors.dy, head.outputs().from(query));
    for_each_cell([&](int i, int j) {
      const Cell cell =
          weigh(problem, head, tensors, query + tile_column(j), head.top + tile_row(i), scores[i][j], weights[i][j]);
      scores[i][j] = cell.gradient;
      weights[i][j] = cell.weight;
    });
    add_weighted_rows(tiles, scores, tensors.qkv, head.queries().from(query, head.left), dkeys);
    add_weighted_rows(tiles, weights, tensors.dy, head.outputs().from(query, head.left), dvalues);
  }
  store(tensors.dqkv, head.keys().from(head.top, head.left), dkeys);
  store(tensors.dqkv, head.values().from(head.top, head.left), dvalues);
}

}  // namespace

Kernel prepare_attention_gradient(const KernelRequest& request, Context& context) {
  const ops::AttentionOptions& options = request.op_as<ops::AttentionGradient>().options;
  const AttentionProblem problem(request.inputs[1].shape, options);
  std::string slow_path;
  if (auto kernel = fused_attention_gradient(problem, request.precision, context, slow_path)) return *std::move(kernel);
  const int64_t queries = problem.samples * problem.heads * problem.tokens;
  Kernel kernel{.input_precisions = {request.input_precisions[0], request.precision, request.input_precisions[2]},
                .output_precisions = {request.precision},
                .workspace_bytes = queries * sizeof(float),
                .slow_path = slow_path};
  return with_launch(std::move(kernel), [=](const Call& call) {
    const Tensors tensors{.dy = call.values(0),
                          .qkv = call.values(1),
                          .log_sums = call.input(3),
                          .projections = call.workspace<float>(),
                          .sample_keys = call.input<uint64_t>(4),
                          .dqkv = call.results(0)};
    launch(project, blocks_for(queries * Warp::threads), call.stream, problem, tensors.dy, call.values(2),
           call.workspace<float>());
    launch(query_gradients, blocks_for_tiles(problem), call.stream, problem, tensors);
    launch(key_and_value_gradients, blocks_for_tiles(problem), call.stream, problem, tensors);
  });
}

}  // namespace lockstep::cuda
