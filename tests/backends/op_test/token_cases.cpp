#include "backends/op_test/table.hpp"
#include "lockstep/backends/reference/backend.hpp"
#include "lockstep/ops/edges.hpp"
#include "lockstep/ops/embedding.hpp"
#include "lockstep/ops/layer_norm.hpp"
#include "lockstep/ops/loss.hpp"
#include "lockstep/ops/norms.hpp"

namespace lockstep::test {
namespace {

constexpr double tolerance = 1e-4;

// What the last row's op saves for its gradient.
std::vector<HostTensor> saved_outputs(const Table& table) {
  return outputs_of(*reference::make_backend(), table.rows.back());
}

void add_embedding(Table& table, std::string_view what, const HostTensor& ids, const Shape& weight,
                   size_t differentiable = 0) {
  Shape y = ids.type.shape;
  y.push_back(weight[1]);
  const HostTensor dy = table.random.uniform(y);
  table.add(ops::Embedding(), what, {ids, table.random.uniform(weight)}, {.differentiable = differentiable});
  table.add(ops::EmbeddingGradient(weight[0], false), what, {dy, ids}, {tolerance});
  table.add(ops::EmbeddingGradient(weight[0], true), fmt::format("{}, onto a sum", what),
            {dy, ids, table.random.uniform(weight)}, {tolerance});
}

void add_embedding_cases(Table& table) {
  RandomTensors& random = table.random;
  add_embedding(table, "one of everything", random.classes({1}, 1), {1, 1});
  add_embedding(table, "repeated ids", random.classes({3, 7}, 5), {5, 19}, 2);
  add_embedding(table, "few rows of many", random.classes({2, 5}, 1500), {1500, 32});
  add_embedding(table, "many tokens", random.classes({9, 67}, 41), {41, 70});
  // A GPU sorts the tokens by id, and takes several launches for more than 2,048.
  add_embedding(table, "a micro-batch of GPT-2's tokens", random.classes({16, 1024}, 50304), {50304, 2});
  add_embedding(table, "thousands of tokens of few ids", random.classes({4099}, 7), {7, 2});
  add_embedding(table, "ids that name no row", labels({4}, {2, -1, 3, 0}), {3, 9});

  const auto add_positions = [&](std::string_view what, const Shape& x, int64_t positions, size_t differentiable) {
    table.add(ops::PositionEmbedding(), what, {random.uniform(x), random.uniform({positions, x[2]})},
              {.differentiable = differentiable});
    table.add(ops::PositionEmbeddingGradient(positions), what, {random.uniform(x)}, {tolerance});
  };
  add_positions("one of everything", {1, 1, 1}, 1, 2);
  add_positions("positions to spare", {3, 5, 19}, 8, 2);
  add_positions("many tokens", {7, 67, 72}, 67, 0);
  for (const int32_t first : {3, 7}) {
    table.add(ops::PositionEmbedding(), fmt::format("two tokens from position {} of 8", first),
              {random.uniform({2, 2, 19}), random.uniform({8, 19}), labels({1}, {first})});
  }
}

void add_layer_norm(Table& table, std::string_view what, const HostTensor& x, size_t parameters, bool differentiated,
                    double allowed = tolerance) {
  std::vector inputs{x};
  for (size_t i = 0; i < parameters; ++i) inputs.push_back(table.random.uniform({x.type.shape.back()}));
  table.add(ops::LayerNorm(1e-5), what, inputs, {allowed, differentiated ? inputs.size() : 0});
  const std::vector<HostTensor> saved = saved_outputs(table);
  std::vector backward{table.random.uniform(x.type.shape), x, saved[1], saved[2]};
  if (parameters > 0) backward.push_back(inputs[1]);
  table.add(ops::LayerNormGradient(), what, backward, {allowed});
}

void add_layer_norm_cases(Table& table) {
  RandomTensors& random = table.random;
  add_layer_norm(table, "one of everything", random.uniform({1, 1}), 2, false);
  add_layer_norm(table, "a sequence", random.uniform({2, 3, 19}), 2, true);
  add_layer_norm(table, "no bias", random.uniform({5, 32}), 1, true);
  add_layer_norm(table, "no parameters", random.uniform({5, 7}), 0, true);
  add_layer_norm(table, "many rows", random.uniform({3, 211, 72}), 2, false);
  add_layer_norm(table, "wide rows", random.uniform({3, 2051}), 2, false);
  // A GPU has a fused gradient for each of these ranges of widths, and none past 8,192.
  for (const int64_t width : {8, 264, 768, 1024, 1032, 2056, 6152, 8200}) {
    add_layer_norm(table, fmt::format("{} features", width), random.uniform({11, width}), 2, false);
  }
  add_layer_norm(table, "whole vectors without parameters", random.uniform({5, 16}), 0, true);
  add_layer_norm(table, "a NaN in whole vectors", with(random.uniform({3, 16}), {{25, not_a_number}}), 2, false);
  // The mean of squares less the squared mean would be off by a tenth.
  add_layer_norm(table, "far from 0", random.uniform({4, 64}, 999, 1001), 2, false, 1e-3);
  add_layer_norm(table, "a NaN", with(random.uniform({3, 21}), {{25, not_a_number}}), 2, false);
}

void add_edge_cases(Table& table) {
  RandomTensors& random = table.random;
  for (const Shape& shape : {Shape{1, 1, 1}, {3, 6, 19}, {211, 6, 32}}) {
    const HostTensor source = random.uniform({shape[0], 1, shape[2]});
    const HostTensor ends = random.uniform(shape);
    table.add(ops::EdgeScores(), to_string(shape), {source, ends}, {tolerance, shape[0] < 10 ? 2U : 0U});
    table.add(ops::EdgeScoresGradient(), to_string(shape), {random.uniform({shape[0], shape[1]}), source, ends},
              {tolerance});
  }
}

void add_loss_cases(Table& table) {
  RandomTensors& random = table.random;
  const auto add_edges = [&](std::string_view what, const HostTensor& scores, size_t differentiable = 0) {
    table.add(ops::NegativeSampling(true), what, {scores}, {tolerance, differentiable});
    table.add(ops::NegativeSampling(false), fmt::format("{}, no gradient", what), {scores}, {tolerance});
  };
  add_edges("one negative", random.uniform({1, 2}), 1);
  add_edges("many negatives", random.uniform({7, 37}, -4, 4), 1);
  add_edges("ties", random.ties({67, 6}));
  add_edges("large scores and a NaN", with(random.uniform({5, 6}, -200, 200), {{8, not_a_number}}));

  for (const Shape& shape : {Shape{1}, {7, 1}, {5, 3, 19}}) {
    const std::vector inputs{random.uniform(shape, -4, 4), random.uniform(shape, 0, 1)};
    table.add(ops::BceWithLogits(true), to_string(shape), inputs, {tolerance, 1});
    table.add(ops::BceWithLogits(false), to_string(shape) + ", no gradient", inputs, {tolerance});
  }
  table.add(ops::BceWithLogits(true), "large logits, 0 and a NaN",
            {floats({3, 2}, {200, -200, 0, 0, not_a_number, 1}), floats({3, 2}, {0, 0, 1, 0, 1, 1})}, {tolerance});

  for (const float smoothing : {0.0F, 0.2F}) {
    std::vector<float> weights(19);
    for (size_t i = 0; i < weights.size(); ++i) weights[i] = static_cast<float>(i % 5) / 2;
    table.add(ops::CrossEntropy({.label_smoothing = smoothing, .class_weights = weights}, true),
              fmt::format("class weights, smoothing {}", smoothing),
              {random.uniform({23, 19}, -3, 3), random.classes({23}, 19)}, {tolerance, 1});
    const ops::CrossEntropy pixels(
        {.label_smoothing = smoothing, .class_weights = weights, .ignore_index = 255, .channels_are_classes = true},
        true);
    table.add(pixels, fmt::format("pixels, some ignored, smoothing {}", smoothing),
              {random.uniform({2, 19, 2, 3}, -3, 3), labels({2, 2, 3}, {255, 1, 18, 255, 7, 0, 3, 3, 255, 255, 4, 9})},
              {tolerance, 1});
  }
  table.add(ops::CrossEntropy({.ignore_index = 0}, true), "an ignored class, in a long row with a NaN",
            {with(random.uniform({3, 4099}), {{7, not_a_number}}), labels({3}, {0, 5, 0})}, {tolerance});
  table.add(ops::CrossEntropy({}, true), "GPT-2's vocabulary",
            {random.uniform({1, 2, 50257}, -9, 9), random.classes({1, 2}, 50257)}, {tolerance});
}

void add_composite_norm_cases(Table& table) {
  RandomTensors random;
  table.add(ops::GroupNorm(2, 1e-5), "images", {random.uniform({2, 6, 3, 5}), random.uniform({6}), random.uniform({6})},
            {tolerance, 3});
  // The mean of squares less the squared mean would be off by a tenth.
  table.add(ops::GroupNorm(2, 1e-5), "far from 0", {random.uniform({4, 64}, 999, 1001)}, {1e-3});
}

}  // namespace

void add_token_cases(Table& table) {
  add_embedding_cases(table);
  add_layer_norm_cases(table);
  add_edge_cases(table);
  add_loss_cases(table);
  add_composite_norm_cases(table);
}

}  // namespace lockstep::test
