#pragma once

// The ops take `qkv` in one of two forms:
// - three tensors: q [n, t, heads·d], and k and v [n, t, kv_heads·d];
// - one, whose rows hold those side by side, as in GPT-2 and in PyTorch's `MultiheadAttention`.

#include <optional>
#include <utility>

#include "lockstep/graph/op.hpp"
#include "lockstep/ops/dropout.hpp"
#include "lockstep/ops/sequences.hpp"

namespace lockstep::ops {

struct AttentionOptions {
  int64_t heads = 1;
  int64_t kv_heads = heads;     ///< Each serves `heads / kv_heads` query heads in a row.
  std::optional<double> scale;  ///< Of the scores. By default 1/√d.
  bool causal = false;          ///< A token sees only itself and those before it.
  int64_t window = 0;           ///< With `causal`, it sees at most so many tokens, itself included. 0 for all.
  int64_t longest = 0;          ///< `Sequences::longest`, or 0 if each of the n samples is one sequence.
  /// Of the weights, after the softmax. In a sequence, that of `query` for `key` is element `query * length + key` of
  /// its head's mask.
  Dropout dropout{0, 0};

  bool packed() const { return longest > 0; }
  bool drops() const { return dropout.p > 0; }
};

/// The `mask_key` of `dropout_keeps` for one head of one sample.
LOCKSTEP_HOST_DEVICE constexpr uint64_t attention_mask_key(uint64_t sample_key, uint64_t layer, uint64_t head) {
  return random_bits(random_bits(sample_key, layer), head);
}

/// (qkv; if packed, starts and lengths; if it drops, each sequence's random key i64 [s])
///   → (y [n, t, heads·d], the log of each query's sum of exp(score): [n, heads, t], or if packed [1, heads, n·t])
/// Tokens of no sequence give zeros, and get zero gradients.
struct Attention : NamedOp<Attention> {
  static constexpr std::string_view name = "attention";
  explicit Attention(AttentionOptions attention) : options(std::move(attention)) {}
  std::vector<TensorType> infer(std::span<const TensorType> inputs) const override;
  InputGradients gradient(Graph& graph, const GradientRequest& request) const override;
  double flops(std::span<const TensorType> inputs) const override;

  AttentionOptions options;
};

/// (dy, y, log sums, then `Attention`'s inputs) → dqkv, in qkv's form. The weights are computed again, never stored.
struct AttentionGradient : NamedOp<AttentionGradient> {
  static constexpr std::string_view name = "attention_gradient";
  static constexpr size_t qkv_input = 3;
  explicit AttentionGradient(AttentionOptions attention) : options(std::move(attention)) {}
  std::vector<TensorType> infer(std::span<const TensorType> inputs) const override;
  double flops(std::span<const TensorType> inputs) const override;

  AttentionOptions options;
};

/// Causal attention for the next t tokens of a text, neither packed nor with dropout.
/// (cache [n, context, 2·kv_heads·d], the first token's position i32 [1], qkv) → (y [n, t, heads·d], the cache in
/// place) Each token's keys and values become the cache's row at its position, and it sees the rows up to that one.
/// Later rows may hold anything. A token whose position names no row gives NaN, and is not stored.
struct CachedAttention : NamedOp<CachedAttention> {
  static constexpr std::string_view name = "cached_attention";
  static constexpr size_t qkv_input = 2;
  explicit CachedAttention(AttentionOptions attention) : options(std::move(attention)) {}
  std::vector<TensorType> infer(std::span<const TensorType> inputs) const override;
  std::optional<size_t> aliased_input(size_t output) const override {
    return output == 1 ? std::optional<size_t>(0) : std::nullopt;
  }

  AttentionOptions options;
};

}  // namespace lockstep::ops
