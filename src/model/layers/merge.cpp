#include <algorithm>
#include <string_view>

#include "lockstep/ops/concat.hpp"
#include "lockstep/ops/pointwise.hpp"
#include "model/layers/layers.hpp"

namespace lockstep::layers {
namespace {

std::string_view advise_on_axes(const Shape& larger) {
  if (larger.size() == 4) {
    return R"(For one value in each channel, give global_avg_pool "keepdim": true, and follow it with 1×1 conv2d layers.)";
  }
  return R"(Give global_avg_pool "keepdim": true to keep the axis of tokens, or flatten the input that has more axes.)";
}

void check_broadcast(const Shape& a, const Shape& b) {
  // Broadcasting lines the last axes up, so one input's batch would meet another axis of the other.
  if (a.size() != b.size()) {
    refuse("needs inputs with equally many axes, but gets {} and {}\n  {}", to_batch_string(a), to_batch_string(b),
           advise_on_axes(a.size() > b.size() ? a : b));
  }
  if (!std::ranges::equal(a, b, [](int64_t x, int64_t y) { return x == y || x == 1 || y == 1; })) {
    refuse("cannot broadcast {} with {}\n  Along each axis the sizes must be equal, or one must be 1.",
           to_batch_string(a), to_batch_string(b));
  }
}

}  // namespace

LayerBuilder add() {
  return [](LayerContext& context, ValueId sum) {
    Graph& graph = context.graph();
    for (const ValueId term : std::span(context.inputs()).subspan(1)) {
      check_broadcast(graph.shape(sum), graph.shape(term));
      // The op for equal shapes is the one that kernels take into their epilogues.
      sum = graph.shape(term) == graph.shape(sum) ? ops::add(graph, sum, term)
                                                  : (context.tensor(sum) + context.tensor(term)).id();
    }
    return sum;
  };
}

LayerBuilder read_add(const Section& /*layer*/) { return add(); }

LayerBuilder read_mul(const Section& /*layer*/) {
  return [](LayerContext& context, ValueId first) {
    ops::Tensor product = context.tensor(first);
    for (const ValueId input : std::span(context.inputs()).subspan(1)) {
      const ops::Tensor factor = context.tensor(input);
      check_broadcast(product.shape(), factor.shape());
      product = product * factor;
    }
    return product.id();
  };
}

LayerBuilder read_concat(const Section& layer) {
  const int64_t dim = layer.integer("dim", {.help = "the axis that is joined; -1 is the last", .fallback = 1});
  return [=](LayerContext& context, ValueId first) {
    const Shape shape = context.graph().shape(first);
    const int64_t axis = dim < 0 ? dim + std::ssize(shape) : dim;
    if (axis < 1 || axis >= std::ssize(shape)) {
      refuse("has dim {}, but can join {} only along an axis after the batch", dim, to_batch_string(shape));
    }
    if (context.pass() == Pass::decode && axis == 1) refuse("joins sequences, so the model cannot write text");
    if (axis == 1) context.model().require_fixed_lengths();
    return context.graph().add(ops::Concat(static_cast<size_t>(axis)), context.inputs());
  };
}

}  // namespace lockstep::layers
