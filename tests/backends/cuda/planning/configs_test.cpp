#include <filesystem>
#include <map>
#include <set>

#include "backends/cuda/planning/h100.hpp"
#include "backends/cuda/planning/shipped.hpp"
#include "support/catch.hpp"

namespace lockstep::cuda {
namespace {

namespace fs = std::filesystem;

std::vector<fs::path> shipped_configs() {
  std::vector<fs::path> files;
  for (const fs::path& file : fs::recursive_directory_iterator(LOCKSTEP_CONFIGS)) {
    if (file.extension() == ".json") files.push_back(file);
  }
  REQUIRE(files.size() > 5);
  return files;
}

void plan_both_passes(const Shipped& shipped, int64_t batch, Backend& backend) {
  for (const Pass pass : {Pass::train, Pass::evaluate}) shipped.plan(batch, pass, backend);
}

// The operations that cuDNN takes for a config. It must have a tuned engine for all that it is asked for, and no op
// may be on a slow path.
std::multiset<CudnnOperation> plan_on_fast_kernels(const Shipped& shipped, PlanningBackend& backend) {
  for (const Pass pass : {Pass::train, Pass::evaluate}) {
    for (const Launch& launch : shipped.plan(shipped.micro_batch(), pass, backend).launches) {
      CAPTURE(launch.kind, launch.origin.layer);
      CHECK(launch.kernel.slow_path.empty());
    }
  }
  std::multiset<CudnnOperation> planned;
  for (const auto& [graph, answer] : backend.answers()) {
    CAPTURE(answer.shortfall);
    REQUIRE(answer.plan != nullptr);
    CHECK(answer.shortfall.empty());
    planned.insert(graph.operation);
  }
  return planned;
}

// By kind, after the prologue.
std::map<std::string, int> launches_of(const Plan& plan) {
  std::map<std::string, int> counts;
  for (const Launch& launch : std::span(plan.launches).subspan(plan.prologue)) ++counts[launch.kind];
  return counts;
}

// In bf16, a convolution that has no plan takes the one in tf32.
TEST_CASE("cuDNN has an H100 plan for every convolution of every shipped config") {
  const bool tf32 = GENERATE(false, true);
  PlanningBackend backend({.tf32 = tf32}, PlanningBackend::Scope::convolutions);
  for (const fs::path& file : shipped_configs()) {
    CAPTURE(file, tf32);
    const Shipped shipped(file);
    // Ranks and an epoch's short last batch can make any size up to the largest.
    const int64_t most = shipped.micro_batch();
    for (const int64_t batch :
         {int64_t{1}, int64_t{3}, divide_up<int64_t>(most, 2), std::max<int64_t>(most - 1, 1), most}) {
      CHECK_NOTHROW(plan_both_passes(shipped, batch, backend));
    }
  }
  // ResNet-50 alone has 23 distinct convolutions.
  CHECK(backend.answers().size() > 5 * 3 * 23);
}

TEST_CASE("in bf16, cuDNN takes all of ResNet-50's convolutions and batch norms, on tuned engines") {
  PlanningBackend backend({.bf16 = true});
  const auto planned = plan_on_fast_kernels(Shipped("resnet50_imagenet.json"), backend);
  CHECK(planned.count(CudnnOperation::convolution) == 23);
  CHECK(planned.count(CudnnOperation::convolution_input_gradient) == 22);
  CHECK(planned.count(CudnnOperation::convolution_weight_gradient) == 23);
  CHECK(planned.count(CudnnOperation::batch_norm) >= 12);
  CHECK(planned.count(CudnnOperation::batch_norm_gradient) == 12);

  // The engine that cuDNN compiles while it plans does not split the sum over pixels, so it leaves most of a GPU idle.
  for (const auto& [graph, answer] : backend.answers()) {
    if (graph.operation != CudnnOperation::convolution_weight_gradient) continue;
    CHECK_THAT(answer.plan->engine(), ContainsSubstring("TENSOR_CORE") && !ContainsSubstring("RUNTIME_COMPILATION"));
  }
}

TEST_CASE("in bf16, cuDNN takes all of GPT-2's attention and layer norms") {
  using enum CudnnOperation;
  const auto name = GENERATE("gpt2_124m.json", "nanogpt_cpu.json");
  PlanningBackend backend({.bf16 = true});
  CHECK(plan_on_fast_kernels(Shipped(name), backend) == std::multiset{layer_norm, attention, attention_gradient});
}

TEST_CASE("a later micro-batch of GPT-2 spends no pass on a cast, a residual add or accumulating") {
  const Shipped gpt2("gpt2_124m.json");
  PlanningBackend backend({.bf16 = true});
  const Plan later = gpt2.plan(gpt2.micro_batch(), Pass::train, backend, true);
  CHECK(shares_prologue(gpt2.plan(gpt2.micro_batch(), Pass::train, backend), later));
  std::map<std::string, int> launches = launches_of(later);
  constexpr int blocks = 12;
  CHECK(launches["reorder"] == 0);
  CHECK(launches["pointwise"] == 2 * blocks);      // GELU and its gradient.
  CHECK(launches["bias_gradient"] == 2 * blocks);  // The other two biases are summed with a layer norm's gradient.
  CHECK(launches["layer_norm_gradient"] == (2 * blocks) + 1);
}

}  // namespace
}  // namespace lockstep::cuda
