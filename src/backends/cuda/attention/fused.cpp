#include "backends/cuda/attention/problem.hpp"

namespace lockstep::cuda {
namespace {

// cuDNN's deterministic gradient keeps a bf16 value for each score. So it is run on as many samples at a time as fit
// in this, and a context so long that not even one does is left to our own kernels.
constexpr int64_t most_score_bytes = int64_t{1} << 30U;

int64_t score_bytes_per_sample(const AttentionProblem& problem) {
  const auto padded = round_up<int64_t>(problem.tokens, 128);
  return problem.heads * padded * padded * int64_t{sizeof(Bf16)};
}

// Some samples' tensors, seen by head.
struct Views {
  Views(const AttentionProblem& problem, int64_t samples)
      : log_sums(describe({samples, problem.heads, problem.tokens}, Layout::row_major)) {
    const auto heads_in_rows_of = [&](int64_t pitch) {
      return CudnnTensor{.dimensions = {samples, problem.heads, problem.tokens, problem.head_width},
                         .strides = {problem.tokens * pitch, problem.head_width, pitch, 1},
                         .bf16 = true};
    };
    third = heads_in_rows_of(3 * problem.width);
    y = heads_in_rows_of(problem.width);
  }

  CudnnTensor third;  ///< The queries, the keys or the values.
  CudnnTensor y;
  CudnnTensor log_sums;
};

// Where a sample's tensors start.
struct Sample {
  const AttentionProblem& problem;
  int64_t index;

  void* third(void* qkv, int64_t which) const {
    return static_cast<Bf16*>(qkv) + (((index * problem.tokens * 3) + which) * problem.width);
  }
  void* y(void* all) const { return static_cast<Bf16*>(all) + (index * problem.tokens * problem.width); }
  void* log_sums(void* all) const { return static_cast<float*>(all) + (index * problem.heads * problem.tokens); }
};

// The largest chunk that divides the samples evenly, fits, and starts each chunk's log sums on 16 bytes. 0 if none.
int64_t samples_at_a_time(const AttentionProblem& problem) {
  for (int64_t chunk = std::min(problem.samples, most_score_bytes / score_bytes_per_sample(problem)); chunk > 0;
       --chunk) {
    const bool aligned = chunk == problem.samples || chunk * problem.heads * problem.tokens % 4 == 0;
    if (problem.samples % chunk == 0 && aligned) return chunk;
  }
  return 0;
}

std::string why_not_fused(const AttentionProblem& problem, Precision precision) {
  if (precision != Precision::bf16) return "cuDNN's fused attention needs \"precision\": \"bf16\"";
  if (problem.drops) return "cuDNN's fused attention cannot draw its dropout by sample";
  // cuDNN builds a plan for wider ones too, but does not document them.
  if (problem.head_width > 256) return "its heads are wider than 256";
  return problem.head_width % 8 != 0 ? "its heads' width is no multiple of 8" : "";
}

std::string why_gradient_not_fused(const AttentionProblem& problem) {
  // Its last tile of 128 keys then scores the missing half as 0, and exp(0 − log sum) overflows: PyTorch's bug 196678.
  if (!problem.causal && problem.tokens % 128 == 64) {
    return "without a causal mask, cuDNN's gradient can be NaN for a context that is an odd multiple of 64";
  }
  return samples_at_a_time(problem) == 0 ? "no even, aligned chunk of the batch keeps cuDNN's scores within 1 GiB" : "";
}

}  // namespace

std::optional<Kernel> fused_attention(const AttentionProblem& problem, Precision precision, Context& context,
                                      std::string& why_not) {
  why_not = why_not_fused(problem, precision);
  if (!why_not.empty()) return std::nullopt;
  const Views views(problem, problem.samples);
  const CudnnGraph graph{.operation = CudnnOperation::attention,
                         .inputs = {views.third, views.third, views.third},
                         .outputs = {views.y, views.log_sums},
                         .scale = problem.scale,
                         .causal = problem.causal};
  const CudnnPlan* plan = context.cudnn.plan(graph, why_not);
  if (plan == nullptr) return std::nullopt;
  Kernel kernel{.input_precisions = {Precision::bf16},
                .output_precisions = {Precision::bf16},
                .workspace_bytes = plan->workspace_bytes(),
                .slow_path = why_not};
  return with_launch(std::move(kernel), [=](const Call& call) {
    const Sample first{problem, 0};
    void* qkv = call.arguments.inputs[0];
    plan->execute(call.stream, {.inputs = {first.third(qkv, 0), first.third(qkv, 1), first.third(qkv, 2)},
                                .outputs = call.arguments.outputs,
                                .workspace = call.workspace()});
  });
}

std::optional<Kernel> fused_attention_gradient(const AttentionProblem& problem, Precision precision, Context& context,
                                               std::string& why_not) {
  why_not = why_not_fused(problem, precision);
  if (why_not.empty()) why_not = why_gradient_not_fused(problem);
  if (!why_not.empty()) return std::nullopt;
  const int64_t chunk = samples_at_a_time(problem);
  const Views views(problem, chunk);
  const CudnnGraph graph{.operation = CudnnOperation::attention_gradient,
                         .inputs = {views.y, views.third, views.third, views.third, views.y, views.log_sums},
                         .outputs = {views.third, views.third, views.third},
                         .scale = problem.scale,
                         .causal = problem.causal,
                         .max_workspace_bytes = static_cast<size_t>(chunk * score_bytes_per_sample(problem))};
  const CudnnPlan* plan = context.cudnn.plan(graph, why_not);
  if (plan == nullptr) return std::nullopt;
  Kernel kernel{.input_precisions = std::vector(3, Precision::bf16),
                .output_precisions = {Precision::bf16},
                .workspace_bytes = plan->workspace_bytes(),
                .slow_path = why_not};
  return with_launch(std::move(kernel), [=](const Call& call) {
    const auto& [in, out, workspace] = call.arguments;
    for (Sample at{problem, 0}; at.index < problem.samples; at.index += chunk) {
      plan->execute(call.stream, {.inputs = {at.y(in[0]), at.third(in[1], 0), at.third(in[1], 1), at.third(in[1], 2),
                                             at.y(in[2]), at.log_sums(in[3])},
                                  .outputs = {at.third(out[0], 0), at.third(out[0], 1), at.third(out[0], 2)},
                                  .workspace = workspace});
    }
  });
}

}  // namespace lockstep::cuda
