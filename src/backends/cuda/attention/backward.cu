// With p the softmax's weights and m dropout's mask, a score's gradient is p · (m · dy·value − dy·y). The queries'
// gradients sum those along rows and the keys' along columns, so each has a kernel, and neither needs atomics.

#include <cmath>

#include "backends/cuda/attention/head.cuh"

namespace lockstep::cuda {
namespace {

struct Tensors {
  ops::SequenceInputs inputs;
  Values dy;
  Qkv<Values> qkv;
  const float* log_sums;
  const float* projections;  ///< dy·y, as [rows, heads].
  Qkv<Results> dqkv;
};

__global__ void project(AttentionProblem problem, Values dy, Values y, float* projections) {
  for (int64_t i = Warp::index(); i < problem.rows * problem.heads; i += Warp::count()) {
    float sum = 0;
    for (int64_t index = (i * problem.head_width) + Warp::member(); index < (i + 1) * problem.head_width;
         index += Warp::threads) {
      sum += dy[index] * y[index];
    }
    sum = Warp::reduce(sum, Sum());
    if (Warp::member() == 0) projections[i] = sum;
  }
}

struct Cell {
  float weight;    ///< After dropout.
  float gradient;  ///< Of query·key.
};

// From query·key and dy·value.
__device__ Cell weigh(const AttentionProblem& problem, const Head& head, const Tensors& tensors, int64_t query,
                      int64_t key, float product, float along_value) {
  const ops::Sequence& sequence = head.sequence;
  if (query >= sequence.length || key >= sequence.length || !head.sees(query, key)) return {0, 0};
  const float weight = std::exp((product * problem.scale) - tensors.log_sums[head.log_sum_of(query)]);
  const float projection = tensors.projections[((sequence.start + query) * problem.heads) + head.number];
  const float mask = head.mask(query, key);
  return {weight * mask, weight * ((mask * along_value) - projection) * problem.scale};
}

__global__ void query_gradients(AttentionProblem problem, Tensors tensors) {
  __shared__ Tiles tiles;
  const Head head(problem, tensors.inputs);
  const int64_t tokens = head.sequence.length;
  if (head.top >= tokens) return;
  const Qkv<Values>& qkv = tensors.qkv;
  const int64_t end = problem.causal ? std::min(tokens, head.top + tile_size) : tokens;
  Patch dqueries{};
  for (int64_t key = problem.first_seen(head.top); key < end; key += tile_size) {
    Patch scores = dot_rows(tiles, qkv.queries, head.queries().from(head.top), qkv.keys, head.keys().from(key));
    const Patch along = dot_rows(tiles, tensors.dy, head.outputs().from(head.top), qkv.values, head.values().from(key));
    for_each_cell([&](int i, int j) {
      scores[i][j] =
          weigh(problem, head, tensors, head.top + tile_row(i), key + tile_column(j), scores[i][j], along[i][j])
              .gradient;
    });
    add_weighted_rows(tiles, scores, qkv.keys, head.keys().from(key, head.left), dqueries);
  }
  store(tensors.dqkv.queries, head.queries().from(head.top, head.left), dqueries);
}

// Here a tile's rows are keys, and its columns queries. A block sums over the query heads that share its keys.
__global__ void key_and_value_gradients(AttentionProblem problem, Tensors tensors) {
  __shared__ Tiles tiles;
  Head head(problem, tensors.inputs, problem.group());
  const int64_t tokens = head.sequence.length;
  if (head.top >= tokens) return;
  const Qkv<Values>& qkv = tensors.qkv;
  const int64_t end = problem.window > 0 ? std::min(tokens, head.top + tile_size - 1 + problem.window) : tokens;
  const int64_t first_head = head.number;
  Patch dkeys{};
  Patch dvalues{};
  for (int64_t number = first_head; number < first_head + problem.group(); ++number) {
    head.go_to(number);
    for (int64_t query = problem.causal ? head.top : 0; query < end; query += tile_size) {
      Patch scores = dot_rows(tiles, qkv.keys, head.keys().from(head.top), qkv.queries, head.queries().from(query));
      Patch weights = dot_rows(tiles, qkv.values, head.values().from(head.top), tensors.dy, head.outputs().from(query));
      for_each_cell([&](int i, int j) {
        const Cell cell =
            weigh(problem, head, tensors, query + tile_column(j), head.top + tile_row(i), scores[i][j], weights[i][j]);
        scores[i][j] = cell.gradient;
        weights[i][j] = cell.weight;
      });
      add_weighted_rows(tiles, scores, qkv.queries, head.queries().from(query, head.left), dkeys);
      add_weighted_rows(tiles, weights, tensors.dy, head.outputs().from(query, head.left), dvalues);
    }
  }
  store(tensors.dqkv.keys, head.keys().from(head.top, head.left), dkeys);
  store(tensors.dqkv.values, head.values().from(head.top, head.left), dvalues);
}

}  // namespace

Kernel prepare_attention_gradient(const KernelRequest& request, Context& context) {
  const AttentionProblem problem(request, request.op_as<ops::AttentionGradient>().options,
                                 ops::AttentionGradient::qkv_input);
  Kernel own = attention_kernel(request, problem, request.precision);
  if (auto kernel = fused_attention_gradient(request, problem, context, own.slow_path)) return *std::move(kernel);
  const int64_t queries = problem.rows * problem.heads;
  own.input_precisions[0] = request.input_precisions[0];
  own.input_precisions[1] = request.input_precisions[1];
  own.workspace_bytes = queries * sizeof(float);
  return with_launch(std::move(own), [=](const Call& call) {
    const Tensors tensors{.inputs = problem.sequences_of(call),
                          .dy = call.values(0),
                          .qkv = problem.qkv(call),
                          .log_sums = call.input(2),
                          .projections = call.workspace<float>(),
                          .dqkv = problem.dqkv(call)};
    launch(project, blocks_for(queries * Warp::threads), call.stream, problem, tensors.dy, call.values(1),
           call.workspace<float>());
    launch(query_gradients, blocks_for_tiles(problem), call.stream, problem, tensors);
    launch(key_and_value_gradients, blocks_for_tiles(problem, problem.group()), call.stream, problem, tensors);
  });
}

}  // namespace lockstep::cuda
