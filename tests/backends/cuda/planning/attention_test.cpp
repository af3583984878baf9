#include "lockstep/ops/attention.hpp"

#include <algorithm>
#include <iterator>

#include "backends/cuda/planning/h100.hpp"
#include "lockstep/compile/compile.hpp"
#include "support/catch.hpp"

namespace lockstep::cuda {
namespace {

struct AttentionSizes {
  const char* model;
  ops::AttentionOptions options;
  int64_t head_width;
  int64_t sequences;
  int64_t tokens;  ///< Of each sequence, or if packed of all.
};

std::vector<TensorType> attention_inputs(const AttentionSizes& sizes) {
  const ops::AttentionOptions& options = sizes.options;
  const auto part = [&](int64_t heads) {
    return TensorType{{options.packed() ? 1 : sizes.sequences, sizes.tokens, heads * sizes.head_width}};
  };
  std::vector inputs{part(options.heads), part(options.kv_heads), part(options.kv_heads)};
  if (options.packed())
    inputs.insert(inputs.end(), {{{sizes.sequences + 1}, DType::i32}, {{sizes.sequences}, DType::i32}});
  return inputs;
}

TEST_CASE("cuDNN has tuned H100 engines for the attention of language models, packed and dense, and its gradient") {
  const AttentionSizes sizes = GENERATE(
      AttentionSizes{"Qwen2.5 0.5B", {.heads = 14, .kv_heads = 2, .causal = true}, 64, 8, 2048},
      AttentionSizes{"Qwen2.5 0.5B", {.heads = 14, .kv_heads = 2, .causal = true, .longest = 1000}, 64, 16, 6144},
      AttentionSizes{"Llama 3 8B", {.heads = 32, .kv_heads = 8, .causal = true}, 128, 1, 8192},
      AttentionSizes{"Llama 3 8B", {.heads = 32, .kv_heads = 8, .causal = true, .longest = 4096}, 128, 8, 12288},
      AttentionSizes{
          "Mistral 7B", {.heads = 32, .kv_heads = 8, .causal = true, .window = 4096, .longest = 8192}, 128, 4, 16384},
      AttentionSizes{"BERT", {.heads = 12, .longest = 192}, 64, 32, 3072});
  CAPTURE(sizes.model, sizes.options.longest);
  PlanningBackend backend({.bf16 = true});
  const auto forward = std::make_shared<ops::Attention>(sizes.options);
  std::vector<TensorType> inputs = attention_inputs(sizes);
  const std::vector<TensorType> saved = forward->infer(inputs);
  std::vector<Launch> launches = compile_op(forward, inputs, backend).launches;
  inputs.insert(inputs.begin(), {saved[0], saved[0], saved[1]});
  std::ranges::copy(compile_op(std::make_shared<ops::AttentionGradient>(sizes.options), inputs, backend).launches,
                    std::back_inserter(launches));

  for (const Launch& launch : launches) {
    CHECK(launch.kernel.slow_path.empty());
    CHECK(launch.kernel.workspace_bytes < 1'200'000'000);
  }
  REQUIRE(backend.answers().size() == 2);
  for (const auto& [graph, answer] : backend.answers()) {
    CAPTURE(answer.shortfall);
    REQUIRE(answer.plan != nullptr);
    CHECK_THAT(answer.plan->engine(), ContainsSubstring("TENSOR_CORE") && !ContainsSubstring("NONDETERMINISTIC"));
    CHECK(graph.window == sizes.options.window);
  }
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

}  // namespace
}  // namespace lockstep::cuda
