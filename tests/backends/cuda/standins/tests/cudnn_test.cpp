#include "backends/cuda/cudnn.hpp"

#include "support/catch.hpp"
#include "tests/scenario.hpp"

using namespace lockstep::cuda;
using namespace lockstep::test;

namespace {

/// Two channels of three pixels, under one filter that is two wide.
ConvolutionGraph small_graph(ConvolutionPass pass = ConvolutionPass::forward) {
  return {.pass = pass,
          .x = {{1, 2, 1, 3}, {6, 3, 3, 1}},
          .weight = {{1, 2, 1, 2}, {4, 2, 2, 1}},
          .y = {{1, 1, 1, 2}, {2, 2, 2, 1}},
          .stride = {1, 1},
          .dilation = {1, 1},
          .max_workspace_bytes = 8};
}

/// The tensor that the pass computes.
Numbers convolve(const ConvolutionGraph& graph) {
  const std::unique_ptr<Cudnn> cudnn = open_cudnn();
  float* x = uploaded({1, 2, 3, 4, 5, 6});
  float* weight = uploaded({1, 10, 100, 1000});
  float* y = uploaded({1, 2});
  cudaStream_t stream = new_stream();
  cudnn->plan(graph)->execute(stream, {.x = x, .weight = weight, .y = y, .workspace = on_device(2)});
  if (graph.pass == ConvolutionPass::forward) return downloaded(y, 2, stream);
  return graph.pass == ConvolutionPass::input_gradient ? downloaded(x, 6, stream) : downloaded(weight, 4, stream);
}

Numbers result_of(const ConvolutionGraph& graph) {
  return numbers_of([&] { return convolve(graph); });
}

}  // namespace

TEST_CASE("the three passes of a convolution give the sums that define them") {
  CHECK(result_of(small_graph()) == numbers(5421, 6532));
  CHECK(result_of(small_graph(ConvolutionPass::input_gradient)) == numbers(1, 12, 20, 100, 1200, 2000));
  CHECK(result_of(small_graph(ConvolutionPass::weight_gradient)) == numbers(5, 8, 14, 17));
}

TEST_CASE("a convolution reads its tensors by their strides") {
  ConvolutionGraph graph = small_graph();
  graph.x.strides = {6, 1, 6, 2};
  graph.weight.strides = {4, 1, 4, 2};
  CHECK(result_of(graph) == numbers(4321, 6543));
}

TEST_CASE("a convolution with a wrong shape, mixed layouts or overlapping strides is refused") {
  const auto fault_after = [](void (*change)(ConvolutionGraph&)) {
    ConvolutionGraph graph = small_graph();
    change(graph);
    return fault_of([&] { convolve(graph); });
  };
  CHECK_THAT(fault_after([](ConvolutionGraph& graph) { graph.padding[1] = 1; }), ContainsSubstring("shape"));
  CHECK_THAT(fault_after([](ConvolutionGraph& graph) { graph.x.strides = {6, 1, 6, 2}; }), ContainsSubstring("all as"));
  CHECK_THAT(fault_after([](ConvolutionGraph& graph) { graph.x.strides[1] = 2; }), ContainsSubstring("packed"));
  CHECK_THAT(fault_after([](ConvolutionGraph& graph) { graph.max_workspace_bytes = 64; }),
             ContainsSubstring("workspace is 24 bytes"));
}
