#include <algorithm>
#include <cmath>

#include "gpu/fault.hpp"
#include "libraries/cudnn/operations.hpp"

namespace lockstep::standin {
namespace {

using cuda::CudnnGraph;
using cuda::CudnnTensor;

/// The rows that start at `a` and `b`.
double dot(const Array& left, const Index& a, const Array& right, const Index& b) {
  double sum = 0;
  for (int64_t i = 0; i < left.dimensions[3]; ++i)
    sum += left.values[left.offset(a) + i] * right.values[right.offset(b) + i];
  return sum;
}

void add_row(Array& sum, const Index& to, double factor, const Array& rows, const Index& from) {
  for (int64_t i = 0; i < sum.dimensions[3]; ++i)
    sum.values[sum.offset(to) + i] += factor * rows.values[rows.offset(from) + i];
}

/// Calls `visit(key, score)` for each key that a query sees.
template <typename Visit>
void for_each_key(const CudnnGraph& graph, const Array& q, const Array& k, const Index& query, const Visit& visit) {
  const int64_t first = graph.window > 0 ? std::max<int64_t>(query[2] - graph.window + 1, 0) : 0;
  for (Index key{query[0], query[1] / (q.dimensions[1] / k.dimensions[1]), first};
       key[2] < (graph.causal ? query[2] + 1 : k.dimensions[2]); ++key[2]) {
    visit(key, graph.scale * dot(q, query, k, key));
  }
}

}  // namespace

bool supports_attention(const CudnnGraph& graph) {
  require_modelled(graph.epilogue.empty(), "attention with an epilogue");
  const bool forward = graph.operation == cuda::CudnnOperation::attention;
  const auto [samples, heads, tokens, features] = graph.inputs[0].dimensions;
  if (features % 8 != 0 || features > 128 || (!forward && tokens == 1)) return false;

  std::vector<CudnnTensor> tensors = forward ? graph.inputs : graph.outputs;
  tensors.insert(tensors.end(), (forward ? graph.outputs : graph.inputs).begin(),
                 (forward ? graph.outputs : graph.inputs).end());
  const CudnnTensor log_sums = tensors.back();
  tensors.pop_back();
  if (log_sums.bf16 || log_sums.dimensions != Index{samples, heads, tokens, 1} || !is_nchw(log_sums)) {
    fault("attention's log sums must be packed f32, one for each query");
  }
  const int64_t kv_heads = graph.inputs[forward ? 1 : 2].dimensions[1];
  if (heads % kv_heads != 0) fault("attention's heads of keys must divide those of queries");
  if (graph.window > 0 && !graph.causal) fault("a sliding window must be causal");
  require_modelled(!log_sums.ragged, "ragged log sums");
  for (size_t i = 0; i < tensors.size(); ++i) {
    const CudnnTensor& tensor = tensors[i];
    if (tensor.ragged && !graph.has_lengths) fault("ragged tensors need lengths");
    require_modelled(forward || !tensor.ragged, "a ragged gradient, which is deterministic only on some GPUs");
    // They are q, k, v and y, or dq, dk, dv, dy, q, k, v and y.
    const Index dimensions{samples, i % 4 == 1 || i % 4 == 2 ? kv_heads : heads, tokens, features};
    const auto [by_sample, by_head, by_token, by_feature] = tensor.strides;
    if (!tensor.bf16 || tensor.dimensions != dimensions || by_feature != 1 ||
        (by_sample | by_head | by_token) % 8 != 0) {
      fault("attention's tensors must be bf16 of one shape, in rows that start on 16 bytes");
    }
  }
  return true;
}

void attend(const CudnnGraph& graph, const std::vector<Array>& inputs, std::vector<Array>& outputs) {
  for_each_index(outputs[1].dimensions, [&](const Index& query) {
    double largest = -INFINITY;
    double sum = 0;
    const auto for_each = [&](const auto& visit) { for_each_key(graph, inputs[0], inputs[1], query, visit); };
    for_each([&](const Index& /*key*/, double score) { largest = std::max(largest, score); });
    for_each([&](const Index& /*key*/, double score) { sum += std::exp(score - largest); });
    for_each([&](const Index& key, double score) {
      add_row(outputs[0], query, std::exp(score - largest) / sum, inputs[2], key);
    });
    outputs[1][query] = largest + std::log(sum);
  });
}

void attend_back(const CudnnGraph& graph, const std::vector<Array>& inputs, std::vector<Array>& outputs) {
  const Array& dy = inputs[0];
  const Array& log_sums = inputs[5];
  for_each_index(log_sums.dimensions, [&](const Index& query) {
    const double along_y = dot(dy, query, inputs[4], query);
    for_each_key(graph, inputs[1], inputs[2], query, [&](const Index& key, double score) {
      const double weight = std::exp(score - log_sums[query]);
      const double gradient = graph.scale * weight * (dot(dy, query, inputs[3], key) - along_y);
      add_row(outputs[0], query, gradient, inputs[2], key);
      add_row(outputs[1], key, gradient, inputs[1], query);
      add_row(outputs[2], key, weight, dy, query);
    });
    // As on an H100, the missing half of the last 128 keys scores 0. Its keys are zeros, and its weights may be ∞.
    if (!graph.causal && !graph.has_lengths && log_sums.dimensions[2] % 128 == 64) {
      add_row(outputs[0], query, 0 * std::exp(static_cast<float>(-log_sums[query])), inputs[2], {});
    }
  });
}

}  // namespace lockstep::standin
