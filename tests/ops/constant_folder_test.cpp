#include "lockstep/ops/constant_folder.hpp"

#include "backends/op_test/run.hpp"
#include "lockstep/ops/primitives.hpp"
#include "ops/evaluate.hpp"

namespace lockstep::test {

TEST_CASE("a folded constant has the elements that the reference back end computes") {
  const auto mask = [](Graph& graph) {
    const ops::Tensor positions = ops::arange(graph, 6);
    const ops::Tensor by_sample = expand(unsqueeze(positions, 0), {3, 6});
    const ops::Tensor shifted = ops::cat({slice(by_sample, 1, 1, 6, 2) * 1.0, slice(by_sample, 1, 0, 3) - 0.5}, 1);
    const ops::Tensor picked = index_select(call(ops::Cumsum(1), {shifted}), 1, 5 - positions);
    const ops::Tensor square = where(unsqueeze(picked, 1) <= unsqueeze(shifted, 2), unsqueeze(shifted, 1), -1);
    return detach(transpose(reshape(pad(square, 2, 1, 1), {3, 4, 12}), 0, 2));
  };
  Program program;
  const ops::Tensor y = mask(program.graph);
  program.results = {y.id()};
  const HostTensor expected = run(*reference::make_backend(), program).front();

  ops::ConstantFolder folder;
  const ops::FoldedTensor* folded = folder.fold(y);
  REQUIRE(folded != nullptr);
  CHECK(folded->shape == Shape{12, 4, 1});
  for (int64_t i = 0; i < y.numel(); ++i) {
    CHECK(folded->at(Shape{i / 12, i / 3 % 4, i % 3}) == expected.values<float>()[i]);
  }
}

TEST_CASE("what depends on an input, or is not exact, is not folded") {
  Graph graph;
  const ops::Tensor positions = ops::arange(graph, 4);
  ops::ConstantFolder folder;
  CHECK(folder.fold(positions < ops::Tensor(graph, graph.add_input("x", {.shape = {4}}))) == nullptr);
  CHECK(folder.fold(exp(positions) > 2) == nullptr);
  CHECK(folder.fold(positions + (1 << 24)) == nullptr);
  CHECK(folder.fold(index_select(positions, 0, positions + 1)) == nullptr);
}

}  // namespace lockstep::test
