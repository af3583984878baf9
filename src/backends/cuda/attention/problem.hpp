#pragma once

#include <cmath>
#include <optional>

#include "backends/cuda/call.hpp"
#include "backends/cuda/kernels.hpp"
#include "lockstep/ops/attention.hpp"

namespace lockstep::cuda {

struct AttentionProblem {
  AttentionProblem(const Shape& qkv, const ops::AttentionOptions& options)
      : samples(qkv[0]),
        tokens(qkv[1]),
        heads(options.heads),
        width(qkv[2] / 3),
        head_width(width / heads),
        scale(1 / std::sqrt(static_cast<float>(head_width))),
        causal(options.causal),
        drops(options.drops()),
        dropout_layer(options.dropout.layer),
        dropout_threshold(options.dropout.threshold()),
        dropout_scale(options.dropout.scale()) {}

  int64_t samples;
  int64_t tokens;
  int64_t heads;
  int64_t width;
  int64_t head_width;
  float scale;  ///< Of the scores.
  bool causal;
  bool drops;
  uint64_t dropout_layer;
  uint32_t dropout_threshold;
  float dropout_scale;
};

// cuDNN's fused forms. Where it has none, they give nothing and say why in `why_not`.
std::optional<Kernel> fused_attention(const AttentionProblem& problem, Precision precision, Context& context,
                                      std::string& why_not);
std::optional<Kernel> fused_attention_gradient(const AttentionProblem& problem, Precision precision, Context& context,
                                               std::string& why_not);

}  // namespace lockstep::cuda
