// cuDNN reads packed queries, keys and values where they lie. Its log sums are padded, which every GPU's engines take.
// Before 9.25 it takes no empty sequence, and the packer writes none.

#include <utility>

#include "backends/cuda/attention/fused.hpp"
#include "backends/cuda/common/launch.cuh"

namespace lockstep::cuda {
namespace {

// The sequences as cuDNN takes them, in the workspace.
struct RaggedTables {
  int32_t* lengths;
  int64_t* query_offsets;
  int64_t* key_offsets;
  int64_t* y_offsets;
};

__global__ void write_ragged_tables(AttentionProblem problem, ops::SequenceInputs inputs, RaggedTables tables) {
  for (int64_t i = grid_thread(); i <= problem.sequences; i += grid_threads()) {
    if (i < problem.sequences) tables.lengths[i] = inputs.lengths[i];
    tables.query_offsets[i] = inputs.starts[i] * problem.queries.pitch;
    tables.key_offsets[i] = inputs.starts[i] * problem.keys.pitch;
    tables.y_offsets[i] = inputs.starts[i] * problem.width();
  }
}

// `padded` is [sequences, heads, tokens].
__global__ void pack_log_sums(AttentionProblem problem, ops::SequenceInputs inputs, const float* padded, int64_t tokens,
                              float* log_sums) {
  for (int64_t i = grid_thread(); i < problem.sequences * problem.heads * tokens; i += grid_threads()) {
    const ops::Sequence sequence = problem.sequence(inputs, i / tokens / problem.heads);
    if (i % tokens >= sequence.length) continue;
    log_sums[problem.log_sums_of(sequence, i / tokens % problem.heads) + (i % tokens)] = padded[i];
  }
}

}  // namespace

std::optional<Kernel> ragged_attention(Kernel kernel, const AttentionProblem& problem, Context& context,
                                       std::string& why_not) {
  // It only bounds the lengths, and passes of several sizes can then share a plan.
  const auto tokens = round_up<int64_t>(problem.longest, cudnn_tile);
  CudnnGraph graph = attention_graph(problem, piece_in_place(problem, problem.sequences, tokens));
  graph.has_lengths = true;
  for (CudnnTensor& input : graph.inputs) input.ragged = true;
  graph.outputs[0].ragged = true;
  const CudnnPlan* plan = context.cudnn.plan(graph, why_not);
  if (plan == nullptr) return std::nullopt;

  const int64_t queries = problem.sequences * problem.heads * tokens;
  const size_t table_bytes = (problem.sequences + 1) * sizeof(int64_t);
  WorkspaceParts workspace{plan->workspace_bytes()};
  const std::array tables_at{workspace.take(table_bytes), workspace.take(table_bytes), workspace.take(table_bytes),
                             workspace.take(table_bytes)};
  const size_t log_sums_at = workspace.take(queries * sizeof(float));
  kernel.workspace_bytes = workspace.bytes;
  kernel.slow_path = why_not;
  return with_launch(std::move(kernel), [=](const Call& call) {
    const ops::SequenceInputs inputs = problem.sequences_of(call);
    const RaggedTables tables{call.workspace<int32_t>(tables_at[0]), call.workspace<int64_t>(tables_at[1]),
                              call.workspace<int64_t>(tables_at[2]), call.workspace<int64_t>(tables_at[3])};
    auto* log_sums = call.workspace<float>(log_sums_at);
    const auto qkv = [&](const ops::AttentionPart& part) { return address_in(call.input<void>(part.tensor), part); };
    launch(write_ragged_tables, blocks_for(problem.sequences + 1), call.stream, problem, inputs, tables);
    plan->execute(call.stream,
                  {.inputs = {qkv(problem.queries), qkv(problem.keys), qkv(problem.values)},
                   .outputs = {call.output<void>(0), log_sums},
                   .workspace = call.workspace(),
                   .lengths = tables.lengths,
                   .offsets = {tables.query_offsets, tables.key_offsets, tables.key_offsets, tables.y_offsets}});
    launch(pack_log_sums, blocks_for(queries), call.stream, problem, inputs, log_sums, tokens, call.output(1));
  });
}

}  // namespace lockstep::cuda
