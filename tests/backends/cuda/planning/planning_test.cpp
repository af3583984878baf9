#include <algorithm>
#include <iterator>

#include "backends/cuda/planning/h100.hpp"
#include "backends/op_test/op_test.hpp"
#include "lockstep/compile/compile.hpp"
#include "lockstep/ops/attention.hpp"
#include "support/catch.hpp"

namespace lockstep::cuda {
namespace {

std::vector<std::string> convolution_engines(bool tf32) {
  PlanningBackend backend({.tf32 = tf32});
  for (const test::OpCase& op_case : test::op_cases()) {
    if (!op_case.name.starts_with("conv2d")) continue;
    CAPTURE(op_case.name, tf32);
    std::vector<TensorType> inputs;
    std::ranges::transform(op_case.inputs, std::back_inserter(inputs), &HostTensor::type);
    CHECK_NOTHROW(compile_op(op_case.op, inputs, backend));
  }
  std::vector<std::string> engines;
  for (const auto& [graph, answer] : backend.answers()) {
    if (answer.plan) engines.push_back(answer.plan->engine());
  }
  return engines;
}

ptrdiff_t count_note(const std::vector<std::string>& engines, std::string_view note) {
  return std::ranges::count_if(engines,
                               [&](std::string_view engine) { return engine.find(note) != std::string::npos; });
}

// The weight gradient of a 3×3 convolution from 32 channels to 64, on 64 images of 14×14.
CudnnGraph weight_gradient() {
  return {.operation = CudnnOperation::convolution_weight_gradient,
          .inputs = {describe({64, 64, 14, 14}, Layout::row_major), describe({64, 32, 14, 14}, Layout::row_major)},
          .outputs = {describe({64, 32, 3, 3}, Layout::row_major)},
          .padding = {1, 1},
          .stride = {1, 1},
          .dilation = {1, 1},
          .max_workspace_bytes = size_t{1} << 30U};
}

TEST_CASE("cuDNN has an H100 plan for every convolution of the op test") {
  CHECK(!convolution_engines(GENERATE(false, true)).empty());
}

TEST_CASE("every engine is deterministic") {
  CHECK(count_note(convolution_engines(GENERATE(false, true)), "NONDETERMINISTIC") == 0);
}

TEST_CASE("only tf32 uses tensor cores") {
  CHECK(count_note(convolution_engines(false), "TENSOR_CORE") == 0);
  CHECK(count_note(convolution_engines(true), "TENSOR_CORE") > 0);
}

TEST_CASE("a plan keeps within its limit of workspace") {
  const std::unique_ptr<Cudnn> cudnn = open_h100();
  CudnnGraph graph = weight_gradient();
  const size_t unlimited = cudnn->plan(graph).plan->workspace_bytes();
  REQUIRE(unlimited > 0);
  graph.max_workspace_bytes = unlimited - 1;
  CHECK(cudnn->plan(graph).plan->workspace_bytes() < unlimited);
}

TEST_CASE("the workspace of attention's gradient stays near a gibibyte, whatever the batch and the context") {
  const auto [samples, tokens, by_cudnn] = GENERATE(std::tuple<int64_t, int64_t, bool>{128, 2048, true},
                                                    std::tuple<int64_t, int64_t, bool>{2, 32768, false});
  PlanningBackend backend({.bf16 = true});
  const TensorType y{{samples, tokens, 768}};
  const Plan plan =
      compile_op(std::make_shared<ops::AttentionGradient>(ops::AttentionOptions{.heads = 12, .causal = true}),
                 {y, y, {{samples, 12, tokens}}, {{samples, tokens, 3 * 768}}}, backend);
  CHECK(std::ranges::any_of(backend.answers(), [](const auto& entry) { return entry.second.plan != nullptr; }) ==
        by_cudnn);
  for (const Launch& launch : plan.launches) CHECK(launch.kernel.workspace_bytes < 1'200'000'000);
}

TEST_CASE("a graph whose shapes do not fit is refused, with its shapes") {
  CudnnGraph graph = weight_gradient();
  graph.padding = {0, 0};
  CHECK(open_h100()->plan(graph).shortfall.starts_with(
      "cuDNN cannot plan a convolution's weight gradient of f32[64, 64, 14, 14] and f32[64, 32, 14, 14]"));
}

}  // namespace
}  // namespace lockstep::cuda
