#pragma once

// A token's row of `qkv` holds all heads' queries, then their keys, then their values, as in GPT-2 and in PyTorch's
// `MultiheadAttention`. Scores are divided by the root of a head's width.

#include <utility>

#include "lockstep/graph/op.hpp"
#include "lockstep/ops/dropout.hpp"

namespace lockstep::ops {

struct AttentionOptions {
  int64_t heads = 1;
  bool causal = false;  ///< A token sees only itself and those before it.
  /// Of the weights, after the softmax. That of `query` for `key` is element `query * t + key` of its head's mask.
  Dropout dropout{0, 0};

  bool drops() const { return dropout.p > 0; }
};

/// The `mask_key` of `dropout_keeps` for one head of one sample.
LOCKSTEP_HOST_DEVICE constexpr uint64_t attention_mask_key(uint64_t sample_key, uint64_t layer, uint64_t head) {
  return random_bits(random_bits(sample_key, layer), head);
}

/// (qkv [n, t, 3·width], and if it drops, each sample's random key i64 [n])
///   → (y [n, t, width], the log of each query's sum of exp(score) [n, heads, t])
struct Attention : NamedOp<Attention> {
  static constexpr std::string_view name = "attention";
  explicit Attention(AttentionOptions attention) : options(std::move(attention)) {}
  std::vector<TensorType> infer(std::span<const TensorType> inputs) const override;
  InputGradients gradient(Graph& graph, const GradientRequest& request) const override;
  double flops(std::span<const TensorType> inputs) const override;

  AttentionOptions options;
};

/// (dy, qkv, y, log sums, and if it drops, the random keys) → dqkv. The weights are computed again, never stored.
struct AttentionGradient : NamedOp<AttentionGradient> {
  static constexpr std::string_view name = "attention_gradient";
  explicit AttentionGradient(AttentionOptions attention) : options(std::move(attention)) {}
  std::vector<TensorType> infer(std::span<const TensorType> inputs) const override;
  double flops(std::span<const TensorType> inputs) const override;

  AttentionOptions options;
};

/// Causal attention for the next t tokens of a text.
/// (qkv [n, t, 3·width], cache [n, context, 2·width], the first token's position i32 [1])
///   → (y [n, t, width], the cache in place)
/// Each token's keys and values become the cache's row at its position, and it sees the rows up to that one. Later rows
/// may hold anything. A token whose position names no row gives NaN, and is not stored.
struct CachedAttention : NamedOp<CachedAttention> {
  static constexpr std::string_view name = "cached_attention";
  explicit CachedAttention(int64_t head_count) : heads(head_count) {}
  std::vector<TensorType> infer(std::span<const TensorType> inputs) const override;
  std::optional<size_t> aliased_input(size_t output) const override {
    return output == 1 ? std::optional<size_t>(1) : std::nullopt;
  }

  int64_t heads;
};

}  // namespace lockstep::ops
