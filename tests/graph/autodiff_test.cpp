#include "lockstep/graph/autodiff.hpp"

#include <algorithm>

#include "lockstep/ops/layer_norm.hpp"
#include "lockstep/ops/linear.hpp"
#include "lockstep/ops/pointwise.hpp"
#include "lockstep/ops/tensor.hpp"
#include "support/catch.hpp"

namespace lockstep {
namespace {

int64_t count_ops(const Graph& graph, std::string_view kind) {
  return std::ranges::count_if(graph.nodes(), [&](const Node& node) { return node.op->kind() == kind; });
}

struct TwoLayers {
  Graph graph;
  ValueId x = graph.add_input("x", {.shape = {2, 3}});
  ValueId first = graph.add_input("first", {.shape = {3, 3}});
  ValueId second = graph.add_input("second", {.shape = {3, 3}});
  ValueId dy = graph.add_input("dy", {.shape = {2, 3}});

  std::vector<ValueId> backward(ValueId lower, ValueId upper, const std::vector<ValueId>& wanted) {
    const ValueId y = graph.add(ops::Linear(), {graph.add(ops::Linear(), {x, lower}), upper});
    return ops::ids_of(ops::grad({{graph, y}}, ops::tensors_of(graph, wanted), {{graph, dy}}));
  }
};

TEST_CASE_METHOD(TwoLayers, "the first layer's input gradient is never computed") {
  const std::vector<ValueId> gradients = backward(first, second, {first, second});
  CHECK(count_ops(graph, ops::LinearWeightGradient::name) == 2);
  CHECK(count_ops(graph, ops::LinearInputGradient::name) == 1);
  CHECK(gradients[1] < gradients[0]);
}

TEST_CASE_METHOD(TwoLayers, "the backward pass ends at the lowest weight that is asked for") {
  backward(first, second, {second});
  CHECK(count_ops(graph, ops::LinearWeightGradient::name) == 1);
  CHECK(count_ops(graph, ops::LinearInputGradient::name) == 0);
}

TEST_CASE_METHOD(TwoLayers, "a weight that is used twice gets the sum of two gradients") {
  const ValueId gradient = backward(first, first, {first}).front();
  const Node& sum = graph.nodes().back();
  CHECK(sum.op->kind() == ops::Pointwise::name);
  CHECK(sum.outputs.front() == gradient);
  CHECK(sum.inputs[0] != sum.inputs[1]);
  CHECK(count_ops(graph, ops::LinearWeightGradient::name) == 2);
}

TEST_CASE_METHOD(TwoLayers, "a weight that no output depends on has no gradient") {
  const ValueId y = graph.add(ops::Linear(), {x, first});
  const auto gradients = add_backward(
      graph, {.outputs = {y}, .output_gradients = {dy}, .with_respect_to = {first, second}, .add = ops::add});
  CHECK(gradients[0].has_value());
  CHECK_FALSE(gradients[1].has_value());
}

TEST_CASE_METHOD(TwoLayers, "a backward pass starts from several outputs") {
  const ops::Tensor lower(graph, graph.add(ops::Linear(), {x, first}));
  const ops::Tensor upper = call(ops::Linear(), {lower, {graph, second}});
  ops::grad({lower, upper}, {{graph, first}}, {{graph, dy}, {graph, dy}});
  CHECK(count_ops(graph, ops::Pointwise::name) == 1);
  CHECK(count_ops(graph, ops::LinearWeightGradient::name) == 1);
}

TEST_CASE_METHOD(TwoLayers, "a gradient that is not defined is refused, unless it is not needed") {
  graph.set_origin({.layer = "block", .type = "custom"});
  const ops::Tensor input(graph, x);
  const ops::Tensor average = ops::call_all(std::make_shared<ops::LayerNorm>(1e-5), {input})[1];
  const ops::Tensor product = call(ops::LinearInputGradient(), {input, {graph, first}});
  const ops::Tensor detached = detach(product) * input;
  CHECK_THROWS_WITH(ops::grad({average}, {input}, {average}),
                    "cannot train through block (custom): the op layer_norm has no gradient for its output 1");
  CHECK_THROWS_WITH(ops::grad({product}, {input}, {product}),
                    "cannot train through block (custom): the op linear_input_gradient has no gradient");
  CHECK_NOTHROW(ops::grad({detached}, {input}, {detached}));
}

}  // namespace
}  // namespace lockstep
