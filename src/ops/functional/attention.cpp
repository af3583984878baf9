#include "lockstep/ops/attention.hpp"

#include <cmath>
#include <limits>

#include "lockstep/core/error.hpp"
#include "lockstep/ops/functional.hpp"
#include "lockstep/ops/unfused_attention.hpp"

namespace lockstep::ops {
namespace {

constexpr double minus_infinity = -std::numeric_limits<double>::infinity();

// Each head of `x` serves as many of the query's as come to it.
Tensor repeat_heads(Tensor x, int64_t heads) {
  const int64_t own = x.size(-3);
  if (own == heads) return x;
  if (own == 0 || heads % own != 0) refuse("cannot share {} heads of keys or values among {} of queries", own, heads);
  Shape repeated = x.shape();
  repeated.insert(repeated.end() - 2, heads / own);
  Shape merged = x.shape();
  merged[x.axis(-3)] = heads;
  return reshape(expand(unsqueeze(x, -3), repeated), merged);
}

// The kernel draws for each head of a sample, so the samples must be outermost.
bool fits_fused_dropout(const AttentionDropout& dropout, Tensor query) {
  const int64_t samples = dropout.source.keys.numel();
  const int64_t heads = query.numel() / (query.size(-2) * query.size(-1));
  const int64_t weights = heads * query.size(-2) * query.size(-2);
  return dropout.p < 1 && heads % samples == 0 &&
         (dropout.source.stride == 0 || dropout.source.stride * samples == weights);
}

bool fits_fused_attention(Tensor query, Tensor key, Tensor value, const SdpaOptions& options) {
  return !options.mask && query.dtype() == DType::f32 && query.numel() > 0 && key.type() == query.type() &&
         value.type() == query.type() && (!options.dropout || fits_fused_dropout(*options.dropout, query));
}

Tensor fused_attention(Tensor query, Tensor key, Tensor value, const SdpaOptions& options) {
  const int64_t tokens = query.size(-2);
  const int64_t width = query.size(-1);
  int64_t samples = query.dim() > 2 ? query.size(0) : 1;
  if (options.dropout) samples = options.dropout->source.keys.numel();
  const int64_t heads = query.numel() / (samples * tokens * width);

  const auto by_token = [&](Tensor x) {
    return reshape(transpose(reshape(x, {samples, heads, tokens, width}), 1, 2), {samples, tokens, heads * width});
  };
  // The kernel has the default scale built in.
  const double factor = options.scale ? *options.scale * std::sqrt(static_cast<double>(width)) : 1;
  const bool is_default = std::abs(factor - 1) <= 2 * std::numeric_limits<float>::epsilon();
  const Tensor queries = is_default ? by_token(query) : by_token(query) * factor;
  std::vector inputs{cat({queries, by_token(key), by_token(value)}, 2)};
  AttentionOptions attention{.heads = heads, .causal = options.is_causal};
  if (options.dropout) {
    attention.dropout = {options.dropout->p, options.dropout->source.op};
    inputs.push_back(options.dropout->source.keys);
  }
  const Tensor y = call(Attention(attention), inputs);
  return reshape(transpose(reshape(y, {samples, tokens, heads, width}), 1, 2), query.shape());
}

// With the causal one in it.
std::optional<Tensor> whole_mask(const SdpaOptions& options, Tensor scores) {
  const std::optional<Tensor> mask = options.mask;
  if (!options.is_causal) return mask && mask->dim() == 0 ? unsqueeze(*mask, 0) : mask;
  const Tensor keys = arange(scores.graph(), scores.size(-1));
  const Tensor causal = keys <= unsqueeze(arange(scores.graph(), scores.size(-2)), 1);
  if (!mask) return causal;
  return mask->dtype() == DType::boolean ? logical_and(*mask, causal) : where(causal, *mask, minus_infinity);
}

Tensor attention_in_primitives(Tensor query, Tensor key, Tensor value, const SdpaOptions& options) {
  const double scale = options.scale.value_or(1 / std::sqrt(static_cast<double>(query.size(-1))));
  const Tensor scores = matmul(scale == 1 ? query : query * scale, key, {.b = true});
  if (scores.numel() == 0) return matmul(scores, value);

  const auto attend = [&](Tensor masked) {
    const Tensor weights = softmax(masked, -1);
    return matmul(options.dropout ? dropout(weights, options.dropout->p, options.dropout->source) : weights, value);
  };
  const std::optional<Tensor> mask = whole_mask(options, scores);
  if (!mask) return attend(scores);

  // A query that sees no key gets finite scores, so that no NaN arises, and is cleared at the end.
  const bool is_additive = mask->dtype() != DType::boolean;
  const Tensor sees_a_key = sum(is_additive ? *mask != minus_infinity : *mask, {-1}, true) > 0;
  const Tensor masked =
      is_additive ? scores + where(sees_a_key, *mask, 0) : where(*mask, scores, std::numeric_limits<float>::lowest());
  return where(sees_a_key, attend(masked), 0);
}

// Whether the mask lets each query see just the keys for which `sees(query, key)` holds.
template <typename Sees>
bool mask_is(const FoldedTensor& mask, bool is_additive, int64_t queries, int64_t keys, const Sees& sees) {
  const Shape& shape = mask.shape;
  if (shape.size() < 2 || std::ssize(mask.values) != shape.back() * shape[shape.size() - 2]) return false;
  Shape index(shape.size());
  int64_t& query = index[shape.size() - 2];
  int64_t& key = index.back();
  for (query = 0; query < queries; ++query) {
    for (key = 0; key < keys; ++key) {
      const float value = mask.at(index);
      const bool fits = sees(query, key) ? value == (is_additive ? 0 : 1) : value <= (is_additive ? hidden_score : 0);
      if (!fits) return false;
    }
  }
  return true;
}

}  // namespace

void drop_plain_mask(SdpaOptions& options, ConstantFolder& constants, int64_t queries, int64_t keys) {
  if (!options.mask) return;
  const FoldedTensor* mask = constants.fold(*options.mask);
  if (mask == nullptr) return;
  const bool is_additive = options.mask->dtype() != DType::boolean;
  if (mask_is(*mask, is_additive, queries, keys, [](int64_t query, int64_t key) { return key <= query; })) {
    options.is_causal = true;
    options.mask.reset();
  } else if (mask->values == std::vector{is_additive ? 0.0F : 1.0F}) {
    options.mask.reset();
  }
}

Tensor scaled_dot_product_attention(Tensor query, Tensor key, Tensor value, const SdpaOptions& options) {
  if (options.enable_gqa) {
    key = repeat_heads(key, query.size(-3));
    value = repeat_heads(value, query.size(-3));
  }
  if (fits_fused_attention(query, key, value, options)) return fused_attention(query, key, value, options);

  Graph& graph = query.graph();
  const Origin origin = graph.origin();
  Origin marked = origin;
  marked.type = unfused_attention;
  graph.set_origin(marked);
  const Tensor result = attention_in_primitives(query, key, value, options);
  graph.set_origin(origin);
  return result;
}

}  // namespace lockstep::ops
