#include "lockstep/ops/attention.hpp"

#include "lockstep/core/error.hpp"
#include "lockstep/graph/graph.hpp"

namespace lockstep::ops {
namespace {

// A head's dropout mask is indexed with 32 bits.
constexpr int64_t max_dropped_tokens = 1 << 16;

TensorType attended(const TensorType& qkv, int64_t heads) {
  const Shape& shape = qkv.shape;
  expect(shape.size() == 3 && shape[2] % 3 == 0, "attention gets a query, a key and a value for each token");
  const int64_t width = shape[2] / 3;
  if (width % heads != 0) {
    refuse("cannot share {} features among {} heads\n  Choose a count of heads that divides {}.", width, heads, width);
  }
  return {.shape = {shape[0], shape[1], width}};
}

}  // namespace

std::vector<TensorType> Attention::infer(std::span<const TensorType> inputs) const {
  const TensorType y = attended(inputs[0], options.heads);
  const int64_t tokens = y.shape[1];
  expect(inputs.size() == (options.drops() ? 2 : 1), "attention takes random keys just when it drops weights");
  if (options.drops() && tokens > max_dropped_tokens) {
    refuse("takes at most {} tokens with dropout, but gets {}", max_dropped_tokens, tokens);
  }
  return {y, {.shape = {y.shape[0], options.heads, tokens}}};
}

InputGradients Attention::gradient(Graph& graph, const GradientRequest& request) const {
  std::vector inputs{request.output_gradient(), request.inputs[0], request.outputs[0], request.outputs[1]};
  if (options.drops()) inputs.push_back(request.inputs[1]);
  InputGradients gradients(request.inputs.size());
  gradients[0] = graph.add(AttentionGradient(options), inputs);
  return gradients;
}

std::vector<TensorType> AttentionGradient::infer(std::span<const TensorType> inputs) const { return {inputs[1]}; }

std::vector<TensorType> CachedAttention::infer(std::span<const TensorType> inputs) const {
  const TensorType y = attended(inputs[0], heads);
  const Shape& cache = inputs[1].shape;
  expect(cache.size() == 3 && cache[0] == y.shape[0] && cache[2] == 2 * y.shape[2], "a cache holds keys and values");
  expect(inputs[2] == TensorType{.shape = {1}, .dtype = DType::i32}, "a position is one 32-bit integer");
  return {y, inputs[1]};
}

double Attention::flops(std::span<const TensorType> inputs) const {
  // Each pair of tokens takes a dot product for its score, and as much again to mix its value in.
  const auto tokens = static_cast<double>(inputs[0].shape[1]);
  return 4 * (static_cast<double>(inputs[0].elements()) / 3) * (options.causal ? (tokens + 1) / 2 : tokens);
}

double AttentionGradient::flops(std::span<const TensorType> inputs) const {
  return 2 * Attention(options).flops(inputs.subspan(1));
}

}  // namespace lockstep::ops
