// What a plan says about its launches.

#include <limits>
#include <string>

#include "backends/op_test/expression.hpp"
#include "lockstep/backends/reference/backend.hpp"
#include "lockstep/compile/compile.hpp"
#include "lockstep/compile/nonfinite.hpp"
#include "support/catch.hpp"

namespace lockstep::test {
namespace {

constexpr double minus_infinity = -std::numeric_limits<double>::infinity();

struct SmallGraph {
  ops::Tensor input(const Shape& shape, DType dtype = DType::f32) {
    return {graph, bound.emplace_back(graph.add_input("", {shape, dtype}))};
  }

  /// The op that is blamed if the launches of these names give values that are not finite.
  std::string blamed(const std::set<std::string>& bad) {
    const Plan plan = compile(graph, bound, *backend, {.fuse = false});
    const auto name = [&](size_t index) {
      const Launch& launch = plan.launches[index];
      return launch.function.empty() ? launch.kind : launch.function;
    };
    std::set<LaunchOutput> nonfinite;
    for (size_t index = 0; index < plan.launches.size(); ++index) {
      if (bad.contains(name(index))) nonfinite.insert({index, 0});
    }
    REQUIRE(nonfinite.size() == bad.size());
    const std::optional<LaunchOutput> source = source_of_nonfinite(plan, nonfinite);
    return source ? name(source->launch) : "none";
  }

  std::unique_ptr<Backend> backend = reference::make_backend();
  Graph graph;
  std::vector<ValueId> bound;
  ops::Tensor x = input({4, 6});
  ops::Tensor mask = input({4, 6}, DType::boolean);
};

}  // namespace

TEST_CASE_METHOD(SmallGraph, "a mask of minus infinity is not blamed for an overflow before or after it") {
  const ops::Tensor bias = where(mask, 0, minus_infinity);
  sum(exp(softmax((x * 2) + bias, 1)));
  CHECK(blamed({"where", "pointwise"}) == "none");
  CHECK(blamed({"where", "pointwise", "exp", "sum"}) == "exp");
  CHECK(blamed({"where", "mul", "pointwise", "softmax", "exp", "sum"}) == "mul");
  CHECK(blamed({"where", "pointwise", "softmax", "exp", "sum"}) == "where");
}

TEST_CASE_METHOD(SmallGraph, "a gather out of range is blamed only if its mask lets it through") {
  sum(where(mask, -gather(x, 1, input({4, 6}, DType::i32)), 0));
  CHECK(blamed({"gather", "neg"}) == "none");
  CHECK(blamed({"gather", "neg", "where", "sum"}) == "gather");
}

TEST_CASE_METHOD(SmallGraph, "an overflow that dies out is blamed only if none reaches a result") {
  sum(log(tanh(exp(x))));
  CHECK(blamed({"exp"}) == "exp");
  CHECK(blamed({"exp", "log", "sum"}) == "log");
}

TEST_CASE_METHOD(SmallGraph, "a composite's FLOPs go to the launches of its products") {
  const Expression product([](Tensors t) { return sin(matmul(t[0], t[1])); });
  bound.push_back(call(product, {x, input({6, 5})}).id());
  const Plan plan = compile(graph, bound, *backend);
  REQUIRE(plan.launches.size() == 2);
  CHECK(plan.launches[0].flops == 2 * 4 * 6 * 5);
  CHECK(plan.launches[1].flops == 0);
}

}  // namespace lockstep::test
