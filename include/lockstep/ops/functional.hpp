#pragma once

// The functions of `torch.nn.functional` that take the fused ops where those fit.

#include <optional>

#include "lockstep/ops/constant_folder.hpp"
#include "lockstep/ops/random.hpp"
#include "lockstep/ops/tensor.hpp"

namespace lockstep::ops {

/// `weight` is [out, in] or [in], and `bias` broadcasts to the result.
Tensor linear(Tensor x, Tensor weight, std::optional<Tensor> bias = std::nullopt);
/// `a @ b + bias`, where `b` is a matrix.
Tensor addmm(std::optional<Tensor> bias, Tensor a, Tensor b);

struct ClassIndexOptions {
  float label_smoothing = 0;
  int32_t ignore_index = -100;
  bool expects_backward = false;  ///< If so, the gradient is computed with the loss, which is quicker.
};

/// `cross_entropy` with `reduction="none"`. The classes are on dim 1, or on a vector's only dim. A label that is
/// neither a class nor ignored gives a NaN.
Tensor cross_entropy(Tensor logits, Tensor labels, const ClassIndexOptions& options);

struct AttentionDropout {
  double p;
  RandomSource source;  ///< For the weights, which are [..., queries, keys].
};

struct SdpaOptions {
  std::optional<Tensor> mask;  ///< True where a query sees a key, or floats that are added to the scores.
  bool is_causal = false;
  std::optional<double> scale;
  bool enable_gqa = false;
  std::optional<AttentionDropout> dropout;
};

/// A score this low hides its key: its exponential is 0 beside any score that training could survive.
inline constexpr float hidden_score = -1e9F;

/// Removes a constant mask that hides nothing, or has `is_causal` stand for it.
void drop_plain_mask(SdpaOptions& options, ConstantFolder& constants, int64_t queries, int64_t keys);

/// A query that sees no key gives zeros. Without a mask, and with three inputs of one shape, it is an `Attention`.
Tensor scaled_dot_product_attention(Tensor query, Tensor key, Tensor value, const SdpaOptions& options);

}  // namespace lockstep::ops
