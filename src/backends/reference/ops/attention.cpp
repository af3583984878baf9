#include "lockstep/ops/attention.hpp"

#include <algorithm>
#include <cmath>
#include <limits>

#include "backends/reference/sums.hpp"
#include "lockstep/device/kernel.hpp"
#include "lockstep/ops/attention_layout.hpp"

namespace lockstep::reference {
namespace {

// One token of one head, and where its numbers lie.
struct Query {
  int64_t y() const { return (((sequence.start + token) * layout.heads) + head) * layout.head_width; }
  int64_t log_sum() const { return layout.log_sums_of(sequence, head) + token; }
  int64_t query() const { return in(layout.queries, token, head); }
  int64_t key(int64_t other) const { return in(layout.keys, other, kv_head()); }
  int64_t value(int64_t other) const { return in(layout.values, other, kv_head()); }
  int64_t in(const ops::AttentionPart& part, int64_t other, int64_t its_head) const {
    return ((sequence.start + other) * part.pitch) + part.offset + (its_head * layout.head_width);
  }
  int64_t kv_head() const { return head / layout.group(); }

  const ops::AttentionLayout& layout;
  ops::SequenceInputs inputs;
  ops::Sequence sequence;
  int64_t sample = 0;
  int64_t head = 0;
  int64_t token = 0;
};

template <typename Visit>
void for_each_query(const ops::AttentionLayout& layout, std::span<void* const> inputs, Visit visit) {
  for (Query at{.layout = layout, .inputs = layout.sequence_inputs(inputs)}; at.sample < layout.sequences;
       ++at.sample) {
    at.sequence = layout.sequence(at.inputs, at.sample);
    for (at.head = 0; at.head < layout.heads; ++at.head) {
      for (at.token = 0; at.token < at.sequence.length; ++at.token) visit(at);
    }
  }
}

double dot(const float* a, const float* b, int64_t count) {
  double sum = 0;
  for (int64_t i = 0; i < count; ++i) sum += product(a[i], b[i]);
  return sum;
}

// A query, and the keys and values that it sees: those from `begin` to before `end`.
struct Seen {
  double score(const ops::AttentionLayout& layout, int64_t other) const {
    return dot(query, keys + (other * stride), layout.head_width) * layout.scale;
  }

  const float* query;
  const float* keys;
  const float* values;
  int64_t stride;
  int64_t begin;
  int64_t end;
};

Seen seen_by(const Query& at, std::span<void* const> qkv) {
  const ops::AttentionLayout& layout = at.layout;
  const auto tensor = [&](const ops::AttentionPart& part) { return static_cast<const float*>(qkv[part.tensor]); };
  return {.query = tensor(layout.queries) + at.query(),
          .keys = tensor(layout.keys) + at.key(0),
          .values = tensor(layout.values) + at.value(0),
          .stride = layout.keys.pitch,
          .begin = layout.first_seen(at.token),
          .end = layout.causal ? at.token + 1 : at.sequence.length};
}

// What dropout multiplies a query's weight by.
double dropout_factor(const ops::Dropout& dropout, const Query& at, int64_t other) {
  if (!at.layout.drops) return 1;
  const uint64_t mask_key = ops::attention_mask_key(at.inputs.random_keys[at.sample], dropout.layer, at.head);
  return ops::dropout_keeps(mask_key, (at.token * at.sequence.length) + other, dropout.threshold()) ? dropout.scale()
                                                                                                    : 0;
}

// Returns the log of the sum of exp(score).
double attend(const Query& at, const Seen& seen, const ops::Dropout& dropout, float* y) {
  std::vector<double> scores;
  for (int64_t other = seen.begin; other < seen.end; ++other) scores.push_back(seen.score(at.layout, other));
  const double largest = std::ranges::max(scores);
  double exponentials = 0;
  for (const double score : scores) exponentials += std::exp(score - largest);
  const double log_sum = largest + std::log(exponentials);

  std::vector<double> sums(at.layout.head_width);
  for (int64_t other = seen.begin; other < seen.end; ++other) {
    const double weight = std::exp(scores[other - seen.begin] - log_sum) * dropout_factor(dropout, at, other);
    for (int64_t i = 0; i < std::ssize(sums); ++i) sums[i] += weight * seen.values[(other * seen.stride) + i];
  }
  std::ranges::copy(sums, y);
  return log_sum;
}

}  // namespace

Kernel prepare_attention(const KernelRequest& request) {
  const ops::AttentionOptions& options = request.op_as<ops::Attention>().options;
  const ops::AttentionLayout layout(options, request.inputs);
  return {.launch = [=](Stream&, const KernelArguments& arguments) {
    std::fill_n(arguments.output(0), layout.rows * layout.width(), 0.0F);
    std::fill_n(arguments.output(1), layout.rows * layout.heads, 0.0F);
    for_each_query(layout, arguments.inputs, [&](const Query& at) {
      arguments.output(1)[at.log_sum()] =
          static_cast<float>(attend(at, seen_by(at, arguments.inputs), options.dropout, arguments.output(0) + at.y()));
    });
  }};
}

Kernel prepare_attention_gradient(const KernelRequest& request) {
  const ops::AttentionOptions& options = request.op_as<ops::AttentionGradient>().options;
  const ops::AttentionLayout layout(options, std::span(request.inputs).subspan(ops::AttentionGradient::qkv_input));
  // Each output's sums get as much room as the first's, which is the largest.
  const int64_t room = request.outputs[0].elements();
  const auto launch = [=, outputs = request.outputs](Stream&, const KernelArguments& arguments) {
    const auto sums = [&](size_t tensor) { return static_cast<double*>(arguments.workspace) + (tensor * room); };
    std::fill(sums(0), sums(layout.tensors), 0);
    const auto qkv = std::span(arguments.inputs).subspan(ops::AttentionGradient::qkv_input);
    for_each_query(layout, qkv, [&](const Query& at) {
      const float* dy = arguments.input(0) + at.y();
      const Seen seen = seen_by(at, qkv);
      // The softmax's gradient subtracts the mean of dweight under the weights, which comes to dy·y.
      const double mean_dweight = dot(dy, arguments.input(1) + at.y(), layout.head_width);
      for (int64_t other = seen.begin; other < seen.end; ++other) {
        const double factor = dropout_factor(options.dropout, at, other);
        const double weight = std::exp(seen.score(layout, other) - arguments.input(2)[at.log_sum()]);
        const double dweight = dot(dy, seen.values + (other * seen.stride), layout.head_width) * factor;
        const double dproduct = weight * (dweight - mean_dweight) * layout.scale;
        for (int64_t i = 0; i < layout.head_width; ++i) {
          sums(layout.queries.tensor)[at.query() + i] += dproduct * seen.keys[(other * seen.stride) + i];
          sums(layout.keys.tensor)[at.key(other) + i] += dproduct * seen.query[i];
          sums(layout.values.tensor)[at.value(other) + i] += weight * factor * dy[i];
        }
      }
    });
    for (size_t i = 0; i < outputs.size(); ++i) std::copy_n(sums(i), outputs[i].elements(), arguments.output(i));
  };
  return {.workspace_bytes = layout.tensors * room * sizeof(double), .launch = launch};
}

Kernel prepare_cached_attention(const KernelRequest& request) {
  const ops::AttentionOptions& options = request.op_as<ops::CachedAttention>().options;
  const ops::AttentionLayout layout(options, std::span(request.inputs).subspan(ops::CachedAttention::qkv_input));
  const int64_t context = request.inputs[0].shape[1];
  return {.launch = [=](Stream&, const KernelArguments& arguments) {
    const auto qkv = std::span(arguments.inputs).subspan(ops::CachedAttention::qkv_input);
    for_each_query(layout, qkv, [&](const Query& at) {
      float* y = arguments.output(0) + at.y();
      const int64_t position = *arguments.input<int32_t>(1) + at.token;
      if (position < 0 || position >= context) {
        std::fill_n(y, layout.head_width, std::numeric_limits<float>::quiet_NaN());
        return;
      }
      const Seen fresh = seen_by(at, qkv);
      const int64_t stride = 2 * layout.kv_width();
      float* keys = arguments.output(1) + (at.sample * context * stride) + (at.kv_head() * layout.head_width);
      float* values = keys + layout.kv_width();
      std::copy_n(fresh.keys + (at.token * fresh.stride), layout.head_width, keys + (position * stride));
      std::copy_n(fresh.values + (at.token * fresh.stride), layout.head_width, values + (position * stride));
      attend(at, {fresh.query, keys, values, stride, layout.first_seen(position), position + 1}, options.dropout, y);
    });
  }};
}

}  // namespace lockstep::reference
