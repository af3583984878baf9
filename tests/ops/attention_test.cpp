// The back ends share `AttentionLayout`, so agreeing with the reference does not show that they mean the right thing.

#include "lockstep/ops/attention.hpp"

#include <algorithm>
#include <cmath>
#include <vector>

#include "backends/op_test/table.hpp"
#include "lockstep/backends/reference/backend.hpp"
#include "support/catch.hpp"

namespace lockstep::test {
namespace {

std::vector<float> attention_of(const ops::AttentionOptions& options, std::vector<HostTensor> inputs) {
  const OpCase row = make_case(ops::Attention(options), "", std::move(inputs));
  const HostTensor y = outputs_of(*reference::make_backend(), row).front();
  return {y.values<float>().begin(), y.values<float>().end()};
}

HostTensor zero_tokens(int64_t tokens, int64_t width) {
  return floats({1, tokens, width}, std::vector<float>(tokens * width));
}

// With equal scores, a token gets the mean of the values that it sees.
TEST_CASE("a sliding window counts the token itself, as Mistral's does") {
  CHECK(attention_of({.causal = true, .window = 2},
                     {zero_tokens(4, 1), zero_tokens(4, 1), floats({1, 4, 1}, {2, 4, 8, 16})}) ==
        std::vector<float>{2, 3, 6, 12});
}

TEST_CASE("neighbouring query heads share a head of values, as with repeat_kv") {
  CHECK(attention_of({.heads = 4, .kv_heads = 2}, {zero_tokens(1, 4), zero_tokens(1, 2), floats({1, 1, 2}, {5, 7})}) ==
        std::vector<float>{5, 5, 7, 7});
}

TEST_CASE("a scale takes the place of one over the root of a head's width") {
  const HostTensor second = floats({1, 2, 4}, {0, 0, 0, 0, 1, 0, 0, 0});
  // The second token's scores are 0 and the scale.
  CHECK(std::abs(attention_of({.scale = std::log(3)}, {second, second, second})[4] - 0.75) < 1e-6);
  CHECK(std::abs(attention_of({}, {second, second, second})[4] - (1 / (1 + std::exp(-0.5)))) < 1e-6);
}

TEST_CASE("a packed sequence gives what it gives alone, with the same dropout, and other tokens give zeros") {
  constexpr int64_t width = 4;
  const std::vector<int32_t> starts{0, 5, 12};
  const std::vector<int32_t> lengths{3, 7};
  const std::vector<int64_t> keys{11, 22};
  const HostTensor qkv = RandomTensors().uniform({1, 14, 3 * width});
  ops::AttentionOptions options{.heads = 2, .causal = GENERATE(false, true), .dropout = {0.4, 1}};

  std::vector<float> expected(14 * width);
  for (size_t i = 0; i < lengths.size(); ++i) {
    const auto own = qkv.values<float>().subspan(3 * width * starts[i], 3 * width * lengths[i]);
    const HostTensor alone = floats({1, lengths[i], 3 * width}, {own.begin(), own.end()});
    std::ranges::copy(attention_of(options, {alone, integers({keys[i]})}), expected.begin() + (width * starts[i]));
  }
  options.longest = 9;
  CHECK(attention_of(options, {qkv, labels({3}, starts), labels({2}, lengths), integers(keys)}) == expected);
}

}  // namespace
}  // namespace lockstep::test
