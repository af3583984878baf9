#include "lockstep/ops/attention.hpp"

#include <algorithm>
#include <cmath>
#include <memory>

#include "lockstep/core/error.hpp"
#include "lockstep/graph/graph.hpp"
#include "lockstep/ops/attention_layout.hpp"

namespace lockstep::ops {
namespace {

// A head's dropout mask is indexed with 32 bits.
constexpr int64_t max_dropped_tokens = 1 << 16;

size_t qkv_tensors(const AttentionOptions& options, std::span<const TensorType> inputs) {
  const size_t others = (options.packed() ? 2 : 0) + (options.drops() ? 1 : 0);
  expect(inputs.size() == others + 1 || inputs.size() == others + 3, "attention gets the inputs that its options name");
  return inputs.size() - others;
}

int64_t width_of_a_head(const AttentionOptions& options, std::span<const TensorType> qkv) {
  const Shape& first = qkv[0].shape;
  expect(first.size() == 3, "attention gets [samples, tokens, features]");
  if (options.heads % options.kv_heads != 0) {
    refuse("cannot share {} heads of keys and values among {} of queries", options.kv_heads, options.heads);
  }
  const int64_t heads = qkv.size() == 1 ? options.heads + (2 * options.kv_heads) : options.heads;
  if (first[2] % heads != 0) refuse("cannot share {} features among {} heads", first[2], heads);
  const Shape wanted{first[0], first[1], first[2] / heads * options.kv_heads};
  for (const TensorType& other : qkv.subspan(1)) {
    if (other.shape == wanted) continue;
    refuse("needs keys and values of {}, but gets {}", to_batch_string(wanted), to_batch_string(other.shape));
  }
  return first[2] / heads;
}

int64_t count_sequences(const AttentionOptions& options, std::span<const TensorType> inputs, size_t tensors) {
  if (!options.packed()) return inputs[0].shape[0];
  const int64_t count = inputs[tensors + 1].elements();
  expect(inputs[tensors] == TensorType{.shape = {count + 1}, .dtype = DType::i32} &&
             inputs[tensors + 1].dtype == DType::i32,
         "sequences have 32-bit starts and lengths");
  return count;
}

TensorType attended(const AttentionLayout& layout, const TensorType& first) {
  return {.shape = {first.shape[0], first.shape[1], layout.width()}};
}

}  // namespace

AttentionLayout::AttentionLayout(const AttentionOptions& options, std::span<const TensorType> inputs)
    : tensors(qkv_tensors(options, inputs)),
      heads(options.heads),
      kv_heads(options.kv_heads),
      head_width(width_of_a_head(options, inputs.first(tensors))),
      rows(inputs[0].shape[0] * inputs[0].shape[1]),
      sequences(count_sequences(options, inputs, tensors)),
      longest(options.packed() ? std::min(options.longest, rows) : inputs[0].shape[1]),
      scale(options.scale ? static_cast<float>(*options.scale) : 1 / std::sqrt(static_cast<float>(head_width))),
      window(options.window),
      causal(options.causal),
      packed(options.packed()),
      drops(options.drops()) {
  expect(window == 0 || causal, "a sliding window is causal");
  const int64_t pitch = inputs[0].shape[2];
  queries = {.pitch = pitch};
  keys = tensors == 1 ? AttentionPart{0, width(), pitch} : AttentionPart{1, 0, kv_width()};
  values = tensors == 1 ? AttentionPart{0, width() + kv_width(), pitch} : AttentionPart{2, 0, kv_width()};
}

SequenceInputs AttentionLayout::sequence_inputs(std::span<void* const> inputs) const {
  return {.starts = packed ? static_cast<const int32_t*>(inputs[tensors]) : nullptr,
          .lengths = packed ? static_cast<const int32_t*>(inputs[tensors + 1]) : nullptr,
          .random_keys = drops ? static_cast<const uint64_t*>(inputs.back()) : nullptr};
}

std::vector<TensorType> Attention::infer(std::span<const TensorType> inputs) const {
  const AttentionLayout layout(options, inputs);
  if (options.drops()) {
    expect(inputs.back().elements() == layout.sequences, "attention takes a random key for each sequence");
    if (layout.longest > max_dropped_tokens) {
      refuse("takes at most {} tokens with dropout, but gets {}", max_dropped_tokens, layout.longest);
    }
  }
  const Shape log_sums =
      layout.packed ? Shape{1, layout.heads, layout.rows} : Shape{layout.sequences, layout.heads, layout.longest};
  return {attended(layout, inputs[0]), {.shape = log_sums}};
}

InputGradients Attention::gradient(Graph& graph, const GradientRequest& request) const {
  std::vector inputs{request.output_gradient(), request.outputs[0], request.outputs[1]};
  inputs.insert(inputs.end(), request.inputs.begin(), request.inputs.end());
  const std::vector<ValueId> dqkv = graph.add_node(std::make_shared<const AttentionGradient>(options), inputs);
  InputGradients gradients(request.inputs.size());
  for (size_t i = 0; i < dqkv.size(); ++i) {
    if (request.wanted[i]) gradients[i] = dqkv[i];
  }
  return gradients;
}

std::vector<TensorType> AttentionGradient::infer(std::span<const TensorType> inputs) const {
  const auto forward = inputs.subspan(qkv_input);
  const auto qkv = forward.first(qkv_tensors(options, forward));
  return {qkv.begin(), qkv.end()};
}

std::vector<TensorType> CachedAttention::infer(std::span<const TensorType> inputs) const {
  expect(options.causal && !options.packed() && !options.drops(), "cached attention is causal, and plain otherwise");
  const AttentionLayout layout(options, inputs.subspan(qkv_input));
  const Shape& cache = inputs[0].shape;
  expect(cache.size() == 3 && cache[0] == layout.sequences && cache[2] == 2 * layout.kv_width(),
         "a cache holds keys and values");
  expect(inputs[1] == TensorType{.shape = {1}, .dtype = DType::i32}, "a position is one 32-bit integer");
  return {attended(layout, inputs[qkv_input]), inputs[0]};
}

double Attention::flops(std::span<const TensorType> inputs) const {
  const AttentionLayout layout(options, inputs);
  // Packed lengths are data, so they count as equal.
  const auto rows = static_cast<double>(layout.rows);
  const double length =
      std::min(static_cast<double>(layout.longest), rows / static_cast<double>(std::max<int64_t>(layout.sequences, 1)));
  const double most = options.window > 0 ? std::min(length, static_cast<double>(options.window)) : length;
  const double seen = options.causal && length > 0 ? most - (most * (most - 1) / (2 * length)) : length;
  // Each pair of tokens takes a dot product for its score, and as much again to mix its value in.
  return 4 * rows * static_cast<double>(layout.width()) * seen;
}

double AttentionGradient::flops(std::span<const TensorType> inputs) const {
  return 2 * Attention(options).flops(inputs.subspan(qkv_input));
}

}  // namespace lockstep::ops
