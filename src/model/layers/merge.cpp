#include "lockstep/ops/concat.hpp"
#include "model/layers/layers.hpp"

namespace lockstep::layers {

LayerBuilder add() {
  return [](LayerContext& context, ValueId sum) {
    Graph& graph = context.graph();
    for (const ValueId term : std::span(context.inputs()).subspan(1)) {
      if (graph.shape(term) != graph.shape(sum)) {
        refuse("needs inputs of one shape, but gets {} and {}", to_batch_string(graph.shape(sum)),
               to_batch_string(graph.shape(term)));
      }
      sum = ops::add(graph, sum, term);
    }
    return sum;
  };
}

LayerBuilder read_add(const Section& /*layer*/) { return add(); }

LayerBuilder read_concat(const Section& layer) {
  const int64_t dim = layer.integer("dim", {.help = "the axis that is joined; -1 is the last", .fallback = 1});
  return [=](LayerContext& context, ValueId first) {
    const Shape shape = context.graph().shape(first);
    const int64_t axis = dim < 0 ? dim + std::ssize(shape) : dim;
    if (axis < 1 || axis >= std::ssize(shape)) {
      refuse("has dim {}, but can join {} only along an axis after the batch", dim, to_batch_string(shape));
    }
    if (context.pass() == Pass::decode && axis == 1) refuse("joins sequences, so the model cannot write text");
    return context.graph().add(ops::Concat(static_cast<size_t>(axis)), context.inputs());
  };
}

}  // namespace lockstep::layers
