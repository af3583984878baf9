#include "objective/class_axis.hpp"

#include <algorithm>
#include <span>
#include <string>

#include "lockstep/core/error.hpp"
#include "lockstep/ops/conv2d.hpp"
#include "lockstep/ops/embedding.hpp"
#include "lockstep/ops/linear.hpp"
#include "lockstep/ops/primitives.hpp"

namespace lockstep::losses {
namespace {

/// Whether a linear layer or an embedding made the last axis of `value`. Activations, norms and sums pass it on.
bool ends_in_features(const Graph& graph, ValueId value) {
  const auto node = std::ranges::find(graph.nodes(), value, [](const Node& one) { return one.outputs.front(); });
  if (node == graph.nodes().end() || node->op->kind() == ops::Permute::name) return false;
  if (node->op->kind() == ops::Linear::name || node->op->kind() == ops::Embedding::name) return true;
  const auto source =
      std::ranges::find_if(node->inputs, [&](ValueId input) { return graph.shape(input) == graph.shape(value); });
  return source != node->inputs.end() && ends_in_features(graph, *source);
}

/// Whether the last op that arranged `value` is a convolution or a permutation, which is how a PyTorch model gets its
/// classes to axis 1.
bool has_channels_first(const Graph& graph, ValueId value) {
  const auto node = std::ranges::find(graph.nodes(), value, [](const Node& one) { return one.outputs.front(); });
  if (node == graph.nodes().end() || node->inputs.empty()) return false;
  const std::string_view kind = node->op->kind();
  if (kind == ops::Conv2d::name || kind == ops::Permute::name) return true;
  return kind != ops::Linear::name && kind != ops::Matmul::name && has_channels_first(graph, node->inputs.front());
}

std::string advise_on_shapes(const Shape& scores, const Shape& labels, bool is_exported) {
  if (scores.empty())
    return R"(For one score, set "loss.type" to "bce_with_logits" for a yes or no, or to "mse" for a number.)";
  if (labels.empty() && is_exported) return "It must give [batch, classes].";
  if (labels.empty()) return R"(End the model with {"type": "flatten"} and a linear layer.)";
  if (labels == scores) {
    return R"(If the labels are one-hot, save labels.argmax(axis=1). To predict numbers instead of classes, set "loss.type" to "mse".)";
  }
  if (labels.size() > 1 && labels.size() == scores.size() && labels.front() == 1) {
    return "Labels have no axis of channels: save labels.squeeze(1).";
  }
  const std::string places = to_string(labels).substr(1, to_string(labels).size() - 2);
  return fmt::format("It must give [batch, classes, {0}], or [batch, {0}, classes].", places);
}

}  // namespace

ClassAxis find_class_axis(const ModelOutline& model, std::optional<int64_t> stated) {
  const Shape scores = model.output_shape();
  const Shape labels = model.target_shape();
  const bool is_exported = !model.values.outputs.empty();
  const bool has_one_more_axis = scores.size() == labels.size() + 1;
  const bool fits_last = has_one_more_axis && std::ranges::equal(std::span(scores).first(labels.size()), labels);
  const bool fits_first = has_one_more_axis && std::ranges::equal(std::span(scores).subspan(1), labels);
  const std::string shapes = fmt::format("the labels {}, but the model gives {}", to_batch_string(batched(1, labels)),
                                         to_batch_string(batched(1, scores)));
  if (!fits_last && !fits_first) {
    refuse("loss (cross_entropy) needs one row of class scores for each of {}\n  {}", shapes,
           advise_on_shapes(scores, labels, is_exported));
  }
  if (labels.empty()) return ClassAxis::last;
  if (stated) {
    if (*stated == 1 ? fits_first : fits_last) return *stated == 1 ? ClassAxis::first : ClassAxis::last;
    refuse("\"loss.class_axis\" is {}, which does not fit {}\n  Leave it out, or set it to {}.", *stated, shapes,
           -*stated);
  }
  if (fits_last != fits_first) return fits_last ? ClassAxis::last : ClassAxis::first;
  // A linear layer's features are its last axis, and an image's channels its first.
  if (ends_in_features(*model.graph, model.values.output)) return ClassAxis::last;
  if (labels.size() > 1 || (is_exported && has_channels_first(*model.graph, model.values.output)))
    return ClassAxis::first;
  refuse(
      "loss (cross_entropy) cannot tell which axis of the scores {} holds the classes, since either fits the labels\n"
      "  Set \"loss.class_axis\" to 1 for [batch, classes, length], as in PyTorch, or to -1 for [batch, length, "
      "classes].",
      to_batch_string(batched(1, scores)));
}

}  // namespace lockstep::losses
