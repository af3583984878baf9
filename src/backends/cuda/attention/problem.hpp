#pragma once

#include <optional>
#include <span>
#include <string>

#include "backends/cuda/call.hpp"
#include "backends/cuda/kernels.hpp"
#include "lockstep/ops/attention_layout.hpp"

namespace lockstep::cuda {

/// `Values` or `Results`. They may be one tensor.
template <typename Tensor>
struct Qkv {
  Tensor queries;
  Tensor keys;
  Tensor values;
};

struct AttentionProblem : ops::AttentionLayout {
  /// `Attention`'s inputs start at the request's `first_input`.
  AttentionProblem(const KernelRequest& request, const ops::AttentionOptions& options, size_t first_input)
      : AttentionLayout(options, std::span(request.inputs).subspan(first_input)),
        qkv_input(first_input),
        dropout_layer(options.dropout.layer),
        dropout_threshold(options.dropout.threshold()),
        dropout_scale(options.dropout.scale()) {}

  ops::SequenceInputs sequences_of(const Call& call) const {
    return sequence_inputs(std::span(call.arguments.inputs).subspan(qkv_input));
  }
  Qkv<Values> qkv(const Call& call) const {
    const auto of = [&](const ops::AttentionPart& part) { return call.values(qkv_input + part.tensor); };
    return {of(queries), of(keys), of(values)};
  }
  Qkv<Results> dqkv(const Call& call) const {
    return {call.results(queries.tensor), call.results(keys.tensor), call.results(values.tensor)};
  }
  /// Where y lies, or its gradient.
  LOCKSTEP_HOST_DEVICE ops::AttentionPart outputs() const { return {0, 0, width()}; }

  size_t qkv_input;
  uint64_t dropout_layer;
  uint32_t dropout_threshold;
  float dropout_scale;
};

/// A kernel that takes qkv and gives its outputs in `precision`, but for the log sums. If the sequences are packed, its
/// launch starts with clearing the outputs, since neither cuDNN nor our kernels write the rows of no sequence.
Kernel attention_kernel(const KernelRequest& request, const AttentionProblem& problem, Precision precision);

// cuDNN's fused forms. Where it has none, they give nothing and say why in `why_not`.
std::optional<Kernel> fused_attention(const KernelRequest& request, const AttentionProblem& problem, Context& context,
                                      std::string& why_not);
std::optional<Kernel> fused_attention_gradient(const KernelRequest& request, const AttentionProblem& problem,
                                               Context& context, std::string& why_not);

}  // namespace lockstep::cuda
