#include "model/piecewise_scores.hpp"

#include <algorithm>
#include <map>

#include "lockstep/ops/linear.hpp"
#include "lockstep/ops/pointwise.hpp"
#include "lockstep/ops/tensor.hpp"

namespace lockstep {
namespace {

using ops::Tensor;

// Appends the nodes that give `value`, in their order. With LoRA, a head is the sum of two linear layers.
bool collect_head(const Graph& graph, ValueId value, std::vector<Node>& head) {
  const Node* node = graph.producer(value);
  const auto reads_it = [&](const Node& other) { return std::ranges::count(other.inputs, value) > 0; };
  if (node == nullptr || std::ranges::count_if(graph.nodes(), reads_it) > 1) return false;
  const auto* pointwise = node->op->as<ops::Pointwise>();
  const bool is_head =
      pointwise != nullptr && pointwise->chain == std::vector{ops::PointwiseFunction::add}
          ? std::ranges::all_of(node->inputs, [&](ValueId term) { return collect_head(graph, term, head); })
          : node->op->as<ops::Linear>() != nullptr;
  head.push_back(*node);
  return is_head;
}

void remove_nodes(Graph& graph, std::span<const Node> removed) {
  std::vector<ValueId> kept;
  for (const Node& node : graph.nodes()) {
    if (std::ranges::count(removed, node.outputs, &Node::outputs) == 0) kept.push_back(node.outputs.front());
  }
  graph.remove_dead_nodes(kept);
}

class Pieces {
 public:
  Pieces(Graph& graph, std::vector<Node> head, const PiecewiseRequest& request)
      : graph_(graph), head_(std::move(head)), request_(request), loss_origin_(graph.origin()) {
    for (const Node& node : head_) {
      if (!node.op->as<ops::Linear>()) continue;
      const Tensor x(graph, node.inputs.front());
      features_.emplace(x.id(), reshape(x, {-1, x.size(-1)}));
    }
  }

  void add(int64_t first, int64_t end) {
    std::map<ValueId, ValueId> piece;
    for (const auto& [whole, rows] : features_) piece[whole] = slice(rows, 0, first, end).id();
    const std::vector<Node> nodes = add_head(piece);
    graph_.set_origin(loss_origin_);
    const Tensor labels = slice(reshape(Tensor(graph_, request_.labels), {-1}), 0, first, end);
    const std::vector<ValueId> results = request_.add_loss(piece.at(request_.scores), labels.id());
    if (first == 0) first_scores_ = piece.at(request_.scores);
    terms_.emplace_back(graph_, results.front());
    if (results.size() == 1) return;
    const std::map<ValueId, Tensor> gradients = add_head_backward(nodes, {graph_, results[1]});
    for (const auto& [whole, rows] : features_) feature_gradients_[whole].push_back(gradients.at(piece.at(whole)));
    graph_.set_origin(loss_origin_);
  }

  PiecewiseLoss finish() {
    PiecewiseLoss loss{.terms = cat(terms_, 0).id(), .first_scores = first_scores_};
    const auto start_at = [&](ValueId value, Tensor gradient) {
      loss.start.values.push_back(value);
      loss.start.gradients.push_back(reshape(gradient, graph_.shape(value)).id());
    };
    for (const auto& [whole, parts] : feature_gradients_) start_at(whole, cat(parts, 0));
    for (const auto& [weight, sum] : weight_gradients_) start_at(weight, sum);
    return loss;
  }

 private:
  // `piece` maps the whole pass's values to this piece's.
  std::vector<Node> add_head(std::map<ValueId, ValueId>& piece) {
    std::vector<Node> nodes = head_;
    for (Node& node : nodes) {
      for (ValueId& input : node.inputs) input = piece.contains(input) ? piece.at(input) : input;
      graph_.set_origin(node.origin);
      const ValueId whole = node.outputs.front();
      node.outputs = graph_.add_node(node.op, node.inputs);
      piece[whole] = node.outputs.front();
    }
    return nodes;
  }

  // Not by `ops::grad`, which for a tied weight would go on through the whole model.
  std::map<ValueId, Tensor> add_head_backward(std::span<const Node> nodes, Tensor by_scores) {
    std::map<ValueId, Tensor> gradients{{nodes.back().outputs.front(), by_scores}};
    for (size_t index = nodes.size(); index-- > 0;) {
      const Node& node = nodes[index];
      GradientRequest request{.inputs = node.inputs,
                              .outputs = node.outputs,
                              .output_gradients = {gradients.at(node.outputs.front()).id()}};
      for (const ValueId input : node.inputs) request.wanted.push_back(std::ranges::count(request_.frozen, input) == 0);
      graph_.set_origin({.layer = node.origin.layer, .type = node.origin.type, .backward = true});
      const InputGradients parts = node.op->gradient(graph_, request);
      for (size_t i = 0; i < parts.size(); ++i) {
        if (!parts[i]) continue;
        std::map<ValueId, Tensor>& sums = i > 0 && node.op->as<ops::Linear>() ? weight_gradients_ : gradients;
        const auto [sum, is_first] = sums.emplace(node.inputs[i], Tensor(graph_, *parts[i]));
        if (!is_first) sum->second = Tensor(graph_, *parts[i]) + sum->second;
      }
    }
    return gradients;
  }

  Graph& graph_;
  std::vector<Node> head_;
  const PiecewiseRequest& request_;
  Origin loss_origin_;
  std::map<ValueId, Tensor> features_;  ///< What the linear layers read, as rows.
  ValueId first_scores_ = 0;
  std::vector<Tensor> terms_;
  std::map<ValueId, std::vector<Tensor>> feature_gradients_;
  std::map<ValueId, Tensor> weight_gradients_;
};

int64_t rows_per_piece(int64_t rows, int64_t width, int64_t classes) {
  constexpr int64_t mebibyte = 1 << 20;
  const int64_t row_bytes = classes * int64_t{sizeof(float)};
  const int64_t by_memory = std::clamp(rows * row_bytes / 8, 64 * mebibyte, 256 * mebibyte) / row_bytes;
  // Each piece reads the whole weight, which should cost less than its products. So one may be as large as that.
  const int64_t pieces = divide_up(rows, std::max({by_memory, width / 2, int64_t{1}}));
  return std::min(rows, round_up<int64_t>(divide_up(rows, pieces), 16));
}

}  // namespace

std::optional<PiecewiseLoss> add_piecewise_loss(Graph& graph, const PiecewiseRequest& request) {
  std::vector<Node> head;
  if (!collect_head(graph, request.scores, head)) return std::nullopt;
  const int64_t rows = element_count(graph.shape(request.labels));
  int64_t width = 0;
  for (const Node& node : head) {
    if (node.op->as<ops::Linear>()) width = std::max(width, graph.shape(node.inputs.front()).back());
  }
  const int64_t step = rows_per_piece(rows, width, graph.shape(request.scores).back());
  if (step == rows) return std::nullopt;

  remove_nodes(graph, head);
  Pieces pieces(graph, std::move(head), request);
  for (int64_t first = 0; first < rows; first += step) pieces.add(first, std::min(first + step, rows));
  return pieces.finish();
}

}  // namespace lockstep
