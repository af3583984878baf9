#include "backends/cuda/libraries/cudnn.hpp"

#include "support/catch.hpp"
#include "tests/scenario.hpp"

using namespace lockstep::cuda;
using namespace lockstep::test;

namespace {

// Two channels of three pixels, under one filter that is two wide.
constexpr CudnnTensor x{{1, 2, 1, 3}, {6, 3, 3, 1}};
constexpr CudnnTensor weight{{1, 2, 1, 2}, {4, 2, 2, 1}};
constexpr CudnnTensor y{{1, 1, 1, 2}, {2, 2, 2, 1}};

CudnnGraph convolution(CudnnOperation operation = CudnnOperation::convolution,
                       const std::array<CudnnTensor, 3>& tensors = {x, weight, y}) {
  return {.operation = operation,
          .inputs = {tensors[0], tensors[1]},
          .outputs = {tensors[2]},
          .stride = {1, 1},
          .dilation = {1, 1},
          .max_workspace_bytes = 8};
}

Numbers convolve(const CudnnGraph& graph) {
  const auto values_of = [](const CudnnTensor& tensor) {
    if (tensor.dimensions == x.dimensions) return std::vector<float>{1, 2, 3, 4, 5, 6};
    return tensor.dimensions == y.dimensions ? std::vector<float>{1, 2} : std::vector<float>{1, 10, 100, 1000};
  };
  const std::unique_ptr<Cudnn> cudnn = open_cudnn();
  const size_t count = values_of(graph.outputs[0]).size();
  float* result = on_device(count);
  cudaStream_t stream = new_stream();
  cudnn->plan(graph).plan->execute(
      stream, {{uploaded(values_of(graph.inputs[0])), uploaded(values_of(graph.inputs[1]))}, {result}, on_device(2)});
  return downloaded(result, count, stream);
}

Numbers result_of(const CudnnGraph& graph) {
  return numbers_of([&] { return convolve(graph); });
}

}  // namespace

TEST_CASE("the three passes of a convolution give the sums that define them") {
  using enum CudnnOperation;
  CHECK(result_of(::convolution()) == numbers(5421, 6532));
  CHECK(result_of(::convolution(convolution_input_gradient, {y, weight, x})) == numbers(1, 12, 20, 100, 1200, 2000));
  CHECK(result_of(::convolution(convolution_weight_gradient, {y, x, weight})) == numbers(5, 8, 14, 17));
}

TEST_CASE("a convolution reads its tensors by their strides") {
  CudnnGraph graph = convolution();
  graph.inputs[0].strides = {6, 1, 6, 2};
  graph.inputs[1].strides = {4, 1, 4, 2};
  CHECK(result_of(graph) == numbers(4321, 6543));
}

TEST_CASE("a convolution with a wrong shape, mixed layouts or overlapping strides is refused") {
  const auto fault_after = [](void (*change)(CudnnGraph&)) {
    CudnnGraph graph = convolution();
    change(graph);
    return fault_of([&] { convolve(graph); });
  };
  CHECK_THAT(fault_after([](CudnnGraph& graph) { graph.padding[1] = 1; }), ContainsSubstring("shape"));
  CHECK_THAT(fault_after([](CudnnGraph& graph) { graph.inputs[0].strides = {6, 1, 6, 2}; }),
             ContainsSubstring("all as"));
  CHECK_THAT(fault_after([](CudnnGraph& graph) { graph.inputs[0].strides[1] = 2; }), ContainsSubstring("packed"));
  CHECK_THAT(fault_after([](CudnnGraph& graph) { graph.max_workspace_bytes = 64; }),
             ContainsSubstring("workspace is 24 bytes"));
}

TEST_CASE("attention with the wrong types or strides is a fault, though the real planner lets it through") {
  const auto fault_with = [](const CudnnTensor& queries, const CudnnTensor& log_sums) {
    const CudnnTensor heads{{1, 2, 3, 8}, {48, 8, 16, 1}, true};
    return fault_of([&] {
      open_cudnn()->plan(
          {.operation = CudnnOperation::attention, .inputs = {queries, heads, heads}, .outputs = {heads, log_sums}});
    });
  };
  const CudnnTensor log_sums{{1, 2, 3, 1}, {6, 3, 1, 1}};
  CHECK_THAT(fault_with({{1, 2, 3, 8}, {48, 8, 16, 1}, false}, log_sums), ContainsSubstring("must be bf16"));
  CHECK_THAT(fault_with({{1, 2, 3, 8}, {60, 8, 20, 1}, true}, log_sums), ContainsSubstring("16 bytes"));
  CHECK_THAT(fault_with({{1, 2, 3, 8}, {48, 8, 16, 1}, true}, {{1, 2, 3, 1}, {6, 1, 2, 1}}),
             ContainsSubstring("packed"));
}
