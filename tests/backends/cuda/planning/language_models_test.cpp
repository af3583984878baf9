// One block of each model stands for all, which have the same shapes.

#include <fmt/format.h>

#include <set>
#include <string>

#include "backends/cuda/planning/h100.hpp"
#include "lockstep/compile/compile.hpp"
#include "lockstep/model/model.hpp"
#include "support/catch.hpp"

namespace lockstep::cuda {
namespace {

constexpr const char* qwen2_half_b = R"("type": "qwen2", "hidden_size": 896, "intermediate_size": 4864,
    "num_attention_heads": 14, "num_key_value_heads": 2, "vocab_size": 151936, "tie_word_embeddings": true)";
constexpr const char* llama3_8b = R"("type": "llama", "hidden_size": 4096, "intermediate_size": 14336,
    "num_attention_heads": 32, "num_key_value_heads": 8, "vocab_size": 128256)";
constexpr const char* mistral_7b = R"("type": "mistral", "sliding_window": 4096, "vocab_size": 32000)";
constexpr const char* bert_base = R"("type": "bert", "attention_probs_dropout_prob": 0)";

struct LanguageModel {
  const char* keys;
  PassSize size;  ///< Without `tokens`, each sample has `longest`.
};

Model one_block_of(const LanguageModel& language_model) {
  const Config config =
      Config::parse(fmt::format(R"({{"model": {{"num_hidden_layers": 1, {}}}, "loss": {{"type": "cross_entropy"}}}})",
                                language_model.keys),
                    "model.json");
  const ModelOptions options = read_model_options(config.root().section("model"));
  const LossOptions loss = read_loss(config.root().section("loss"));
  config.finish();
  const PassSize& size = language_model.size;
  const bool has_labels = size.tokens > 0 && size.targets == 0;
  const TensorType ids{.shape = {size.longest}, .dtype = DType::i32};
  DataFacts data{.sample = input_and_target(ids, has_labels ? TensorType{.dtype = DType::i32} : ids, 256),
                 .classes = has_labels ? 2 : 256};
  if (size.tokens > 0) data.sample.lengths = Lengths::packed;
  return {options, loss, data};
}

Plan plan_training(const LanguageModel& language_model, Backend& backend) {
  const Model model = one_block_of(language_model);
  const PassSize& size = language_model.size;
  const ModelGraph built = size.tokens > 0 ? model.build(size, Pass::train) : model.build(size.samples, Pass::train);
  std::vector bound = built.packed ? built.packed->all() : std::vector<ValueId>();
  bound.insert(bound.end(), {built.keys, built.loss_terms.front()});
  for (const auto& values : {built.fields, built.parameters, built.gradients}) {
    bound.insert(bound.end(), values.begin(), values.end());
  }
  return compile(built.graph, bound, backend, {.constants = built.parameters});
}

TEST_CASE("on an H100, language models train on fast kernels alone, with cuDNN's attention, packed or not") {
  const LanguageModel model =
      GENERATE(LanguageModel{qwen2_half_b, {.samples = 8, .longest = 2048}},
               LanguageModel{qwen2_half_b, {.samples = 16, .tokens = 6136, .targets = 3000, .longest = 1000}},
               LanguageModel{llama3_8b, {.samples = 1, .longest = 8192}},
               LanguageModel{llama3_8b, {.samples = 8, .tokens = 12288, .targets = 6000, .longest = 4096}},
               LanguageModel{mistral_7b, {.samples = 4, .tokens = 16384, .targets = 6000, .longest = 8192}},
               LanguageModel{bert_base, {.samples = 32, .tokens = 3072, .longest = 192}});
  CAPTURE(model.keys, model.size.tokens);
  PlanningBackend backend({.bf16 = true});
  for (const Launch& launch : plan_training(model, backend).launches) {
    CAPTURE(launch.kind, launch.kernel.slow_path);
    CHECK(launch.kernel.slow_path.empty());
    if (launch.kind.starts_with("attention")) CHECK(launch.kernel.workspace_bytes < 1'200'000'000);
  }

  std::multiset<CudnnOperation> planned;
  for (const auto& [graph, answer] : backend.answers()) {
    if (graph.operation == CudnnOperation::layer_norm) continue;
    CAPTURE(answer.shortfall);
    REQUIRE(answer.plan != nullptr);
    CHECK_THAT(answer.plan->engine(), ContainsSubstring("TENSOR_CORE") && !ContainsSubstring("NONDETERMINISTIC"));
    planned.insert(graph.operation);
  }
  CHECK(planned == std::multiset{CudnnOperation::attention, CudnnOperation::attention_gradient});
}

}  // namespace
}  // namespace lockstep::cuda
