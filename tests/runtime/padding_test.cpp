#include <algorithm>
#include <cmath>
#include <optional>

#include "lockstep/backends/reference/backend.hpp"
#include "lockstep/core/random.hpp"
#include "lockstep/runtime/forecast.hpp"
#include "runtime/linear_model.hpp"
#include "support/catch.hpp"

namespace lockstep {
namespace {

constexpr int64_t chat_context = 2048;

Model chat_model(Lengths lengths) {
  const Config config = Config::parse(R"({"loss": {"type": "cross_entropy"}, "model": {"layers": [
      {"type": "embedding", "embedding_dim": 2}, {"type": "linear", "out_features": 4}]}})",
                                      "net.json");
  const TensorType tokens{.shape = {chat_context}, .dtype = DType::i32};
  SampleSpec sample = input_and_target(tokens, tokens, 4);
  sample.lengths = lengths;
  return {read_model_options(config.root().section("model")),
          read_loss(config.root().section("loss")),
          {.sample = sample, .classes = 4}};
}

// Log-normal, as real chats are: one in six has under 80 tokens, and one in six over 250.
SampleLength usual_chat(int64_t index) {
  const double tokens = std::min<double>(140 * std::exp(0.6 * random_normal(1, index)), chat_context);
  return {.tokens = std::llround(tokens), .targets = std::llround(tokens * (0.2 + (0.6 * random_uniform(2, index))))};
}

PaddingForecast padding_for(Lengths lengths, const LengthAt& length_at, int64_t global_batch, int ranks,
                            std::optional<int64_t> micro_batch = std::nullopt) {
  const Workload workload{.global_batch = global_batch,
                          .micro_batch = micro_batch,
                          .train_samples = 5000,
                          .train_lengths = length_at,
                          .shuffle = true,
                          .balances = lengths == Lengths::packed,
                          .optimizer = test::optimizer_from(R"({"type": "sgd"})")};
  return forecast(chat_model(lengths), workload, ranks, 1, *reference::make_backend()).padding.value();
}

TEST_CASE("packed chats compute little padding, at few sizes, however small the batch") {
  const auto [global_batch, ranks, micro_batch] =
      GENERATE(table<int64_t, int, int64_t>({{8, 2, 8}, {8, 3, 8}, {64, 2, 4}, {8, 2, 1}}));
  CAPTURE(global_batch, ranks, micro_batch);
  const PaddingForecast padding = padding_for(Lengths::packed, usual_chat, global_batch, ranks, micro_batch);
  CHECK(padding.fraction < 0.06);
  CHECK(padding.sizes < 32);
}

TEST_CASE("the largest pass holds the longest samples together, though no usual step has them") {
  const auto length_at = [](int64_t index) {
    return index < 2 ? SampleLength{.tokens = 1000, .targets = 8} : SampleLength{.tokens = 40, .targets = 16};
  };
  const PassSize packed = padding_for(Lengths::packed, length_at, 4, 1).largest;
  CHECK(packed.tokens == (2 * 1000) + (2 * 40));
  CHECK(packed.targets == 4 * 16);
  CHECK(padding_for(Lengths::padded, length_at, 4, 1).largest.tokens == 4 * 1000);
}

}  // namespace
}  // namespace lockstep
