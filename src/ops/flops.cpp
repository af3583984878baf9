#include "lockstep/ops/flops.hpp"

#include <algorithm>
#include <array>

#include "lockstep/ops/attention.hpp"
#include "lockstep/ops/conv2d.hpp"
#include "lockstep/ops/edges.hpp"
#include "lockstep/ops/linear.hpp"

namespace lockstep::ops {
namespace {

using Types = std::span<const TensorType>;

double size(const TensorType& type) { return static_cast<double>(type.elements()); }

// Each element of a layer's output is a dot product with one row of its weight, and either gradient costs the same.
double product(const TensorType& output, const TensorType& weight) {
  return 2 * size(output) * size(weight) / static_cast<double>(weight.shape.front());
}

double forward(const Op& op, Types inputs) { return product(op.infer(inputs).front(), inputs[1]); }
double input_gradient(const Op& /*op*/, Types inputs) { return product(inputs[0], inputs[1]); }
double weight_gradient(const Op& op, Types inputs) { return product(inputs[0], op.infer(inputs).front()); }

// Each pair of tokens takes a dot product for its score, and as much again to mix its value in.
double attending(const TensorType& qkv, const AttentionOptions& options) {
  const auto tokens = static_cast<double>(qkv.shape[1]);
  return 4 * (size(qkv) / 3) * (options.causal ? (tokens + 1) / 2 : tokens);
}

double attention(const Op& op, Types inputs) { return attending(inputs[0], static_cast<const Attention&>(op).options); }
double attention_gradient(const Op& op, Types inputs) {
  return 2 * attending(inputs[1], static_cast<const AttentionGradient&>(op).options);
}

double edge_scores(const Op& /*op*/, Types inputs) { return 2 * size(inputs[1]); }
double edge_scores_gradient(const Op& /*op*/, Types inputs) { return 4 * size(inputs[2]); }

struct Row {
  std::string_view kind;
  double (*count)(const Op&, Types);
};

constexpr std::array flop_rules{
    Row{Linear::name, forward},
    Row{LinearInputGradient::name, input_gradient},
    Row{LinearWeightGradient::name, weight_gradient},
    Row{Conv2d::name, forward},
    Row{Conv2dInputGradient::name, input_gradient},
    Row{Conv2dWeightGradient::name, weight_gradient},
    Row{Attention::name, attention},
    Row{AttentionGradient::name, attention_gradient},
    Row{EdgeScores::name, edge_scores},
    Row{EdgeScoresGradient::name, edge_scores_gradient},
};

}  // namespace

double count_flops(const Op& op, Types inputs) {
  const auto* row = std::ranges::find(flop_rules, op.kind(), &Row::kind);
  return row == flop_rules.end() ? 0 : row->count(op, inputs);
}

double count_flops(const Graph& graph, const Node& node) {
  std::vector<TensorType> inputs;
  inputs.reserve(node.inputs.size());
  for (const ValueId input : node.inputs) inputs.push_back(graph.values()[input].type);
  return count_flops(*node.op, inputs);
}

}  // namespace lockstep::ops
