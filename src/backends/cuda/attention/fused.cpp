#include "backends/cuda/attention/fused.hpp"

#include <algorithm>
#include <utility>

namespace lockstep::cuda {
namespace {

// A piece's tensors, seen by head.
struct Views {
  Views(const AttentionProblem& problem, const AttentionPiece& piece)
      : log_sums(describe({piece.samples, piece.kv_heads * problem.group(), piece.tokens}, Layout::row_major)) {
    const auto in_rows = [&](int64_t heads, int64_t pitch) {
      return CudnnTensor{.dimensions = {piece.samples, heads, piece.tokens, problem.head_width},
                         .strides = {piece.tokens * pitch, problem.head_width, pitch, 1},
                         .bf16 = true};
    };
    queries = in_rows(piece.kv_heads * problem.group(), piece.query_pitch);
    keys = in_rows(piece.kv_heads, piece.key_pitch);
    y = in_rows(piece.kv_heads * problem.group(), piece.y_pitch);
  }

  CudnnTensor queries;
  CudnnTensor keys;  ///< Or the values.
  CudnnTensor y;
  CudnnTensor log_sums;
};

int64_t effective_window(const AttentionProblem& problem) {
  return problem.window < problem.longest ? problem.window : 0;
}

std::string why_not_fused(const AttentionProblem& problem, Precision precision) {
  if (precision != Precision::bf16) return "cuDNN's fused attention needs \"precision\": \"bf16\"";
  if (problem.drops) return "cuDNN's fused attention cannot draw its dropout by sample";
  // cuDNN builds a plan for wider ones too, but does not document them.
  if (problem.head_width > 256) return "its heads are wider than 256";
  return problem.head_width % 8 != 0 ? "its heads' width is no multiple of 8" : "";
}

// The largest chunk that divides the samples evenly, fits, and starts each chunk's log sums on 16 bytes. 0 if the
// gradient cannot be taken in place.
int64_t samples_at_a_time(const AttentionProblem& problem) {
  // Its last tile of keys would score the missing half as 0, and exp(0 − log sum) overflows: PyTorch's bug 196678.
  if (problem.packed || (!problem.causal && problem.longest % cudnn_tile == cudnn_tile / 2)) return 0;
  const int64_t most = most_score_bytes / (problem.heads * score_bytes_per_head(problem));
  for (int64_t chunk = std::min(problem.sequences, most); chunk > 0; --chunk) {
    const bool aligned = chunk == problem.sequences || chunk * problem.heads * problem.longest % 4 == 0;
    if (problem.sequences % chunk == 0 && aligned) return chunk;
  }
  return 0;
}

std::optional<Kernel> dense_attention(Kernel kernel, const AttentionProblem& problem, Context& context,
                                      std::string& why_not) {
  const AttentionPiece whole = piece_in_place(problem, problem.sequences, problem.longest);
  const CudnnPlan* plan = context.cudnn.plan(attention_graph(problem, whole), why_not);
  if (plan == nullptr) return std::nullopt;
  kernel.workspace_bytes = plan->workspace_bytes();
  kernel.slow_path = why_not;
  return with_launch(std::move(kernel), [=](const Call& call) {
    const auto qkv = [&](const ops::AttentionPart& part) { return address_in(call.input<void>(part.tensor), part); };
    plan->execute(call.stream, {.inputs = {qkv(problem.queries), qkv(problem.keys), qkv(problem.values)},
                                .outputs = call.arguments.outputs,
                                .workspace = call.workspace()});
  });
}

std::optional<Kernel> dense_attention_gradient(Kernel kernel, const AttentionProblem& problem, int64_t chunk,
                                               Context& context, std::string& why_not) {
  const AttentionPiece piece = piece_in_place(problem, chunk, problem.longest);
  const CudnnPlan* plan = context.cudnn.plan(attention_gradient_graph(problem, piece), why_not);
  if (plan == nullptr) return std::nullopt;
  kernel.workspace_bytes = plan->workspace_bytes();
  kernel.slow_path = why_not;
  return with_launch(std::move(kernel), [=](const Call& call) {
    for (int64_t row = 0; row < problem.rows; row += chunk * problem.longest) {
      const auto y = [&](size_t input) { return address_in(call.input<void>(input), problem.outputs(), row); };
      const auto qkv = [&](const ops::AttentionPart& part) {
        return address_in(call.input<void>(problem.qkv_input + part.tensor), part, row);
      };
      const auto dqkv = [&](const ops::AttentionPart& part) {
        return address_in(call.output<void>(part.tensor), part, row);
      };
      float* log_sums = static_cast<float*>(call.arguments.inputs[2]) + (row * problem.heads);
      plan->execute(call.stream,
                    {.inputs = {y(0), qkv(problem.queries), qkv(problem.keys), qkv(problem.values), y(1), log_sums},
                     .outputs = {dqkv(problem.queries), dqkv(problem.keys), dqkv(problem.values)},
                     .workspace = call.workspace()});
    }
  });
}

}  // namespace

AttentionPiece piece_in_place(const AttentionProblem& problem, int64_t samples, int64_t tokens) {
  return {samples, problem.kv_heads, tokens, problem.queries.pitch, problem.keys.pitch, problem.width()};
}

CudnnGraph attention_graph(const AttentionProblem& problem, const AttentionPiece& piece) {
  const Views views(problem, piece);
  return {.operation = CudnnOperation::attention,
          .inputs = {views.queries, views.keys, views.keys},
          .outputs = {views.y, views.log_sums},
          .scale = problem.scale,
          .causal = problem.causal,
          .window = effective_window(problem)};
}

CudnnGraph attention_gradient_graph(const AttentionProblem& problem, const AttentionPiece& piece) {
  const Views views(problem, piece);
  const int64_t heads = piece.samples * piece.kv_heads * problem.group();
  return {.operation = CudnnOperation::attention_gradient,
          .inputs = {views.y, views.queries, views.keys, views.keys, views.y, views.log_sums},
          .outputs = {views.queries, views.keys, views.keys},
          .scale = problem.scale,
          .causal = problem.causal,
          .window = effective_window(problem),
          .max_workspace_bytes = static_cast<size_t>(heads * score_bytes_per_head(problem))};
}

std::optional<Kernel> fused_attention(const KernelRequest& request, const AttentionProblem& problem, Context& context,
                                      std::string& why_not) {
  why_not = why_not_fused(problem, request.precision);
  if (!why_not.empty()) return std::nullopt;
  Kernel kernel = attention_kernel(request, problem, Precision::bf16);
  return problem.packed ? ragged_attention(std::move(kernel), problem, context, why_not)
                        : dense_attention(std::move(kernel), problem, context, why_not);
}

std::optional<Kernel> fused_attention_gradient(const KernelRequest& request, const AttentionProblem& problem,
                                               Context& context, std::string& why_not) {
  why_not = why_not_fused(problem, request.precision);
  if (!why_not.empty()) return std::nullopt;
  Kernel kernel = attention_kernel(request, problem, Precision::bf16);
  kernel.input_precisions[0] = kernel.input_precisions[1] = Precision::bf16;
  const int64_t chunk = samples_at_a_time(problem);
  return chunk > 0 ? dense_attention_gradient(std::move(kernel), problem, chunk, context, why_not)
                   : padded_attention_gradient(std::move(kernel), problem, context, why_not);
}

}  // namespace lockstep::cuda
