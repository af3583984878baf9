#include <algorithm>
#include <set>

#include "ops/evaluate.hpp"

namespace lockstep::test {
namespace {

bool is_small(const OpCase& op_case) {
  return std::ranges::all_of(op_case.inputs, [](const HostTensor& input) { return input.type.elements() < 2000; });
}

Expression decomposed(const OpCase& op_case) {
  return Expression(
      [op = op_case.op](Tensors x) { return ops::tensors_of(x[0].graph(), op->decompose(x[0].graph(), ids_of(x))); });
}

bool has_decomposition(const OpCase& op_case) {
  Graph graph;
  std::vector<ValueId> inputs;
  inputs.reserve(op_case.inputs.size());
  for (const HostTensor& input : op_case.inputs) inputs.push_back(graph.add_input("", input.type));
  return !op_case.op->decompose(graph, inputs).empty();
}

}  // namespace

TEST_CASE("a fused op's decomposition gives what its kernel gives") {
  const std::unique_ptr<Backend> backend = reference::make_backend();
  std::set<std::string_view> compared;
  for (const OpCase& op_case : op_cases()) {
    if (!is_small(op_case) || !has_decomposition(op_case)) continue;
    compared.insert(op_case.op->kind());
    const std::vector<HostTensor> fused = outputs_of(*backend, op_case);
    const std::vector<HostTensor> parts = outputs_of(*backend, make_case(decomposed(op_case), "", op_case.inputs));
    const double tolerance = std::max(op_case.tolerance, 1e-6);
    const auto agree = [&](float a, float b) {
      return a == b || (std::isnan(a) && std::isnan(b)) || std::abs(a - b) <= tolerance * (1 + std::abs(a));
    };
    for (size_t output = 0; output < fused.size(); ++output) {
      CAPTURE(op_case.name, output);
      REQUIRE(parts.at(output).type == fused[output].type);
      CHECK((parts[output] == fused[output] ||
             std::ranges::equal(fused[output].values<float>(), parts[output].values<float>(), agree)));
    }
  }
  for (const std::string_view kind : {"pointwise", "linear", "layer_norm", "embedding", "concat", "edge_scores"}) {
    CHECK(compared.contains(kind));
  }
}

TEST_CASE("a composite op has the gradient of each of its outputs") {
  const Expression polar([](Tensors t) { return std::vector{sin(t[0]), t[0] > 0, t[0] * t[1], t[0]}; });
  const Function total = [&](Tensors t) {
    const std::vector<ops::Tensor> y = ops::call_all(std::make_shared<Expression>(polar), {t[0], t[1]});
    return y[0] + (y[2] * 10) + (y[3] * 100);
  };
  const std::vector inputs{floats({2}, {0, 0}), floats({}, {3})};
  check_floats(gradient(total, inputs), {2}, {131, 131});
  check_floats(gradient(total, {floats({2}, {1, 2}), inputs[1]}, 1), {}, {30});
}

TEST_CASE("a composite op has the shapes and FLOPs of its parts, and its gradient adds no product that nothing needs") {
  Graph graph;
  const ops::Tensor a(graph, graph.add_input("a", {{2, 3}}));
  const ops::Tensor b(graph, graph.add_input("b", {{3, 5}}));
  const ops::Tensor y = call(Expression([](Tensors t) { return matmul(t[0], t[1]) * 2; }), {a, b});
  CHECK(y.shape() == Shape{2, 5});
  ops::grad({y}, {b}, {y});
  double flops = 0;
  for (const Node& node : graph.nodes()) flops += graph.flops(node);
  CHECK(flops == 2 * (2 * 2 * 3 * 5));
}

}  // namespace lockstep::test
