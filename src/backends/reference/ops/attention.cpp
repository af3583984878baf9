#include "lockstep/ops/attention.hpp"

#include <algorithm>
#include <cmath>
#include <limits>

#include "backends/reference/sums.hpp"
#include "lockstep/device/kernel.hpp"

namespace lockstep::reference {
namespace {

// One token of one head, and where its numbers lie.
struct Query {
  int64_t y() const { return (((sample * tokens) + token) * width) + (head * depth); }
  int64_t log_sum() const { return (((sample * (width / depth)) + head) * tokens) + token; }
  int64_t query() const { return in_qkv(token, 0); }
  int64_t key(int64_t other) const { return in_qkv(other, 1); }
  int64_t value(int64_t other) const { return in_qkv(other, 2); }
  int64_t in_qkv(int64_t other, int64_t part) const {
    return (((((sample * tokens) + other) * 3) + part) * width) + (head * depth);
  }

  int64_t tokens;
  int64_t width;
  int64_t depth;  ///< Of one head.
  int64_t sample = 0;
  int64_t head = 0;
  int64_t token = 0;
};

template <typename Visit>
void for_each_query(const Shape& y, int64_t heads, Visit visit) {
  Query at{.tokens = y[1], .width = y[2], .depth = y[2] / heads};
  for (at.sample = 0; at.sample < y[0]; ++at.sample) {
    for (at.head = 0; at.head < heads; ++at.head) {
      for (at.token = 0; at.token < at.tokens; ++at.token) visit(at);
    }
  }
}

double dot(const float* a, const float* b, int64_t count) {
  double sum = 0;
  for (int64_t i = 0; i < count; ++i) sum += product(a[i], b[i]);
  return sum;
}

// The keys and values that a query sees.
struct Seen {
  double score(const float* query, int64_t other, int64_t depth) const {
    return dot(query, keys + (other * stride), depth) / std::sqrt(depth);
  }

  const float* keys;
  const float* values;
  int64_t stride;
  int64_t count;
};

Seen seen_by(const Query& at, const float* qkv, bool causal) {
  return {qkv + at.key(0), qkv + at.value(0), 3 * at.width, causal ? at.token + 1 : at.tokens};
}

// What dropout multiplies a query's weights by. The random keys are the op's last input.
auto dropout_factors(const ops::AttentionOptions& options, const Query& at, const KernelArguments& arguments) {
  return [&](int64_t other) -> double {
    if (!options.drops()) return 1;
    const uint64_t sample_key = arguments.input<uint64_t>(arguments.inputs.size() - 1)[at.sample];
    const bool kept = ops::dropout_keeps(ops::attention_mask_key(sample_key, options.dropout.layer, at.head),
                                         (at.token * at.tokens) + other, options.dropout.threshold());
    return kept ? options.dropout.scale() : 0;
  };
}

// Returns the log of the sum of exp(score).
template <typename Factors>
double attend(const float* query, const Seen& seen, const Factors& factors, std::span<float> y) {
  std::vector<double> scores(seen.count);
  for (int64_t other = 0; other < seen.count; ++other) scores[other] = seen.score(query, other, std::ssize(y));
  const double largest = std::ranges::max(scores);
  double exponentials = 0;
  for (const double score : scores) exponentials += std::exp(score - largest);
  const double log_sum = largest + std::log(exponentials);

  std::vector<double> sums(y.size());
  for (int64_t other = 0; other < seen.count; ++other) {
    const double weight = std::exp(scores[other] - log_sum) * factors(other);
    for (int64_t i = 0; i < std::ssize(y); ++i) sums[i] += weight * seen.values[(other * seen.stride) + i];
  }
  std::ranges::copy(sums, y.begin());
  return log_sum;
}

}  // namespace

Kernel prepare_attention(const KernelRequest& request) {
  const ops::AttentionOptions& options = request.op_as<ops::Attention>().options;
  const Shape& y = request.outputs[0].shape;
  return {.launch = [=](Stream&, const KernelArguments& arguments) {
    const float* qkv = arguments.input(0);
    for_each_query(y, options.heads, [&](const Query& at) {
      arguments.output(1)[at.log_sum()] = static_cast<float>(attend(qkv + at.query(), seen_by(at, qkv, options.causal),
                                                                    dropout_factors(options, at, arguments),
                                                                    std::span(arguments.output(0) + at.y(), at.depth)));
    });
  }};
}

Kernel prepare_attention_gradient(const KernelRequest& request) {
  const ops::AttentionOptions& options = request.op_as<ops::AttentionGradient>().options;
  const Shape& y = request.inputs[0].shape;
  return summing_kernel(request, [=](const KernelArguments& arguments, std::span<double> dqkv) {
    const float* qkv = arguments.input(1);
    for_each_query(y, options.heads, [&](const Query& at) {
      const float* dy = arguments.input(0) + at.y();
      const Seen seen = seen_by(at, qkv, options.causal);
      const auto factors = dropout_factors(options, at, arguments);
      // The softmax's gradient subtracts the mean of dweight under the weights, which comes to dy·y.
      const double mean_dweight = dot(dy, arguments.input(2) + at.y(), at.depth);
      for (int64_t other = 0; other < seen.count; ++other) {
        const double weight =
            std::exp(seen.score(qkv + at.query(), other, at.depth) - arguments.input(3)[at.log_sum()]);
        const double dweight = dot(dy, qkv + at.value(other), at.depth) * factors(other);
        const double dproduct = weight * (dweight - mean_dweight) / std::sqrt(at.depth);
        for (int64_t i = 0; i < at.depth; ++i) {
          dqkv[at.query() + i] += dproduct * qkv[at.key(other) + i];
          dqkv[at.key(other) + i] += dproduct * qkv[at.query() + i];
          dqkv[at.value(other) + i] += weight * factors(other) * dy[i];
        }
      }
    });
  });
}

Kernel prepare_cached_attention(const KernelRequest& request) {
  const int64_t heads = request.op_as<ops::CachedAttention>().heads;
  const Shape& shape = request.outputs[0].shape;
  const int64_t context = request.inputs[1].shape[1];
  return {.launch = [=](Stream&, const KernelArguments& arguments) {
    const float* qkv = arguments.input(0);
    for_each_query(shape, heads, [&](const Query& at) {
      const std::span y(arguments.output(0) + at.y(), at.depth);
      const int64_t position = *arguments.input<int32_t>(2) + at.token;
      if (position < 0 || position >= context) {
        std::ranges::fill(y, std::numeric_limits<float>::quiet_NaN());
        return;
      }
      const int64_t stride = 2 * at.width;
      float* keys = arguments.output(1) + (at.sample * context * stride) + (at.head * at.depth);
      float* values = keys + at.width;
      std::copy_n(qkv + at.key(at.token), at.depth, keys + (position * stride));
      std::copy_n(qkv + at.value(at.token), at.depth, values + (position * stride));
      attend(qkv + at.query(), {keys, values, stride, position + 1}, [](int64_t) { return 1.0; }, y);
    });
  }};
}

}  // namespace lockstep::reference
