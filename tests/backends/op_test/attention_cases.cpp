#include <algorithm>
#include <utility>

#include "backends/op_test/table.hpp"
#include "lockstep/backends/reference/backend.hpp"
#include "lockstep/ops/attention.hpp"

namespace lockstep::test {
namespace {

constexpr double attention_tolerance = 1e-4;

// `inputs` lack the random keys.
void add_attention(Table& table, std::string_view what, std::vector<HostTensor> inputs,
                   const ops::AttentionOptions& options, size_t differentiable = 0) {
  if (options.drops())
    inputs.push_back(table.random.keys(inputs[options.packed() ? inputs.size() - 1 : 0].type.shape[0]));
  table.add(ops::Attention(options), what, inputs, {attention_tolerance, differentiable});
  const std::vector<HostTensor> saved = outputs_of(*reference::make_backend(), table.rows.back());
  inputs.insert(inputs.begin(), {table.random.uniform(saved[0].type.shape), saved[0], saved[1]});
  table.add(ops::AttentionGradient(options), what, inputs, {attention_tolerance});
}

std::vector<HostTensor> separate_qkv(Table& table, const ops::AttentionOptions& options, int64_t samples,
                                     int64_t tokens, int64_t head_width) {
  const auto part = [&](int64_t heads) { return table.random.uniform({samples, tokens, heads * head_width}); };
  return {part(options.heads), part(options.kv_heads), part(options.kv_heads)};
}

// One head's joined qkv, whose scores are all near −120, as are some of Qwen2.5's.
HostTensor low_scores(RandomTensors& random, int64_t tokens) {
  HostTensor qkv = random.ties({1, tokens, 3 * 16});
  for (size_t at = 0; std::cmp_less(at, tokens * 48); at += 48) qkv = with(qkv, {{at, 4}, {at + 16, -120}});
  return qkv;
}

void add_joined_attention_cases(Table& table) {
  RandomTensors& random = table.random;
  const auto qkv = [&](int64_t samples, int64_t tokens, int64_t width, float size = 1) {
    return std::vector{random.uniform({samples, tokens, 3 * width}, -size, size)};
  };
  const ops::Dropout dropout(0.3, 5);
  add_attention(table, "one of everything", qkv(1, 1, 1), {.causal = true}, 1);
  add_attention(table, "causal", qkv(2, 7, 15), {.heads = 3, .causal = true}, 1);
  add_attention(table, "not causal", qkv(2, 5, 16), {.heads = 2}, 1);
  add_attention(table, "dropout", qkv(3, 9, 8), {.heads = 2, .causal = true, .dropout = dropout}, 1);
  add_attention(table, "whole tiles", qkv(2, 64, 128), {.heads = 2, .causal = true});
  add_attention(table, "tiles with tails", qkv(1, 151, 38), {.heads = 2, .causal = true});
  add_attention(table, "tiles with tails and dropout, not causal", qkv(1, 101, 24), {.heads = 2, .dropout = dropout});
  add_attention(table, "a long context", qkv(1, 300, 8), {.causal = true});
  add_attention(table, "a wide head", qkv(1, 19, 136), {.causal = true});
  add_attention(table, "scores whose exponentials overflow", qkv(1, 21, 4, 9), {.causal = true});
  // For 64 tokens without a mask, cuDNN's gradient would be NaN.
  add_attention(table, "log sums whose exponentials underflow", {low_scores(random, 64)}, {});
  // In the last token's query, which no other token's output depends on.
  table.add(ops::Attention({.heads = 2, .causal = true}), "a NaN", {with(qkv(1, 6, 8)[0], {{121, not_a_number}})},
            {attention_tolerance});
}

void add_grouped_attention_cases(Table& table) {
  const auto add = [&](std::string_view what, const ops::AttentionOptions& options, const Shape& sizes,
                       size_t differentiable = 0) {
    add_attention(table, what, separate_qkv(table, options, sizes[0], sizes[1], sizes[2]), options, differentiable);
  };
  add("separate tensors with a scale", {.heads = 2, .scale = 0.9}, {2, 5, 3}, 3);
  add("grouped queries in a window", {.heads = 4, .kv_heads = 2, .causal = true, .window = 3}, {2, 6, 2}, 3);
  add("grouped queries in tiles", {.heads = 3, .kv_heads = 1, .causal = true}, {1, 70, 16});
  add("a window of one token", {.causal = true, .window = 1}, {1, 70, 8});
  add("a window across tiles", {.causal = true, .window = 70}, {1, 203, 8});
  add("a window wider than the context", {.heads = 2, .causal = true, .window = 4096}, {1, 9, 8});
  add_attention(table, "grouped queries in one tensor", {table.random.uniform({2, 5, 8 * 8})},
                {.heads = 4, .kv_heads = 2, .causal = true});
}

void add_packed_attention_cases(Table& table) {
  struct Packing {
    std::vector<int32_t> starts;
    std::vector<int32_t> lengths;
    int64_t tokens;
  };
  const auto add_with = [&](std::string_view what, ops::AttentionOptions options, const Packing& packing,
                            std::vector<HostTensor> inputs, size_t differentiable = 0) {
    options.longest = std::ranges::max(packing.lengths) + 1;
    inputs.push_back(labels({std::ssize(packing.starts)}, packing.starts));
    inputs.push_back(labels({std::ssize(packing.lengths)}, packing.lengths));
    add_attention(table, what, inputs, options, differentiable);
  };
  const auto add = [&](std::string_view what, const ops::AttentionOptions& options, const Packing& packing,
                       int64_t head_width, size_t differentiable = 0) {
    add_with(what, options, packing, separate_qkv(table, options, 1, packing.tokens, head_width), differentiable);
  };
  const Packing small{.starts = {0, 3, 4, 9}, .lengths = {3, 1, 4}, .tokens = 11};
  const Packing tiles{.starts = {0, 131, 195, 212}, .lengths = {131, 64, 17}, .tokens = 224};
  const Packing padded{.starts = {0, 70, 140}, .lengths = {5, 70}, .tokens = 140};
  const ops::Dropout dropout(0.3, 5);
  add("packed, with one token and gaps", {.heads = 2, .kv_heads = 1, .causal = true}, small, 2, 3);
  add("packed, with dropout, not causal", {.heads = 2, .dropout = dropout}, small, 2, 3);
  add("packed, with wide heads", {.heads = 2, .kv_heads = 1, .causal = true}, small, 72);
  add("packed in tiles", {.heads = 2, .kv_heads = 1, .causal = true}, tiles, 16);
  add("packed in tiles, not causal", {}, tiles, 8);
  add("packed in a window", {.causal = true, .window = 40}, tiles, 8);
  add("packed in a window, with dropout", {.causal = true, .window = 40, .dropout = dropout}, tiles, 8);
  add_with("padded, in one tensor", {.heads = 2, .causal = true}, padded, {table.random.uniform({2, 70, 3 * 16})});
  for (const bool causal : {true, false}) {
    add_with(causal ? "packed, with low scores" : "packed, with low scores, not causal", {.causal = causal},
             {.starts = {0, 64, 69}, .lengths = {64, 5}, .tokens = 72}, {low_scores(table.random, 72)});
  }
}

void add_cached_attention_cases(Table& table) {
  RandomTensors& random = table.random;
  const auto add = [&](std::string_view what, const ops::AttentionOptions& options, const HostTensor& cache,
                       int32_t first, std::vector<HostTensor> qkv) {
    qkv.insert(qkv.begin(), {cache, labels({1}, {first})});
    table.add(ops::CachedAttention(options), what, qkv, {attention_tolerance});
  };
  const ops::AttentionOptions plain{.heads = 2, .causal = true};
  add("the first token, in a cache of NaN", plain, floats({1, 3, 12}, std::vector(36, not_a_number)), 0,
      {random.uniform({1, 1, 3 * 6})});
  add("the last token", plain, random.uniform({2, 71, 76}), 70, {random.uniform({2, 1, 3 * 38})});
  add("several tokens", plain, random.uniform({1, 140, 256}), 101, {random.uniform({1, 19, 3 * 128})});
  add("tokens past the end", plain, random.uniform({1, 4, 12}), 2, {random.uniform({1, 3, 3 * 6})});
  const ops::AttentionOptions grouped{.heads = 4, .kv_heads = 2, .scale = 0.7, .causal = true, .window = 30};
  add("grouped queries in a window", grouped, random.uniform({2, 180, 20}), 101,
      separate_qkv(table, grouped, 2, 70, 5));
}

}  // namespace

void add_attention_cases(Table& table) {
  add_joined_attention_cases(table);
  add_grouped_attention_cases(table);
  add_packed_attention_cases(table);
  add_cached_attention_cases(table);
}

}  // namespace lockstep::test
