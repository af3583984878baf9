// A simplified function must give the values and the gradients of the function as it was written.

#include "lockstep/ops/simplify.hpp"

#include <algorithm>
#include <numbers>
#include <numeric>
#include <random>

#include "backends/op_test/run.hpp"
#include "lockstep/ops/embedding.hpp"
#include "lockstep/ops/functional.hpp"
#include "lockstep/ops/split.hpp"
#include "ops/evaluate.hpp"

namespace lockstep::test {
namespace {

using Kinds = std::vector<std::string>;

/// The kinds of the ops that are left, but for reshapes, which are free.
Kinds simplified(const Function& function, const std::vector<Shape>& shapes) {
  Kinds kinds;
  const auto results = [&](bool simplifies) {
    RandomTensors random;
    Program program;
    for (const Shape& shape : shapes) program.add_input(random.uniform(shape, -2, 2));
    const std::vector<ops::Tensor> inputs = ops::tensors_of(program.graph, program.inputs);
    ops::Tensor y = function(inputs);
    if (simplifies) {
      y = {program.graph, ops::simplify(program.graph, std::vector{y.id()}).front()};
      for (const Node& node : program.graph.nodes()) {
        if (!node.op->is_view()) kinds.emplace_back(node.op->kind());
      }
    }
    const ops::Tensor dy(program.graph, program.add_input(random.uniform(y.shape())));
    for (const ops::Tensor gradient : ops::grad({y}, inputs, {dy})) program.results.push_back((gradient * 1).id());
    program.results.push_back((y * 1).id());
    return run(*reference::make_backend(), program);
  };
  const std::vector<HostTensor> expected = results(false);
  const std::vector<HostTensor> actual = results(true);
  for (size_t i = 0; i < expected.size(); ++i) {
    REQUIRE(actual[i].type == expected[i].type);
    CHECK(std::ranges::equal(actual[i].values<float>(), expected[i].values<float>(),
                             [](float a, float b) { return std::abs(a - b) <= 2e-5F * (1 + std::abs(b)); }));
  }
  return kinds;
}

ops::Tensor random_move(ops::Tensor x, std::mt19937& random) {
  const auto below = [&](int64_t end) { return static_cast<int>(random() % end); };
  const int dim = below(x.dim());
  switch (below(4)) {
    case 0: return transpose(x, dim, below(x.dim()));
    case 1: {
      Shape shape{x.numel()};
      for (int tries = 0; tries < 4; ++tries) {
        const int64_t size = 2 + below(3);
        if (shape[0] % size != 0) continue;
        shape[0] /= size;
        shape.push_back(size);
      }
      return reshape(x, shape);
    }
    case 2: return below(3) == 0 ? slice(x, dim, below(x.size(dim)), x.size(dim), 1 + below(2)) : x;
    default: {
      const int64_t count = x.size(dim) % 3 == 0 ? 3 : 2;
      if (x.size(dim) % count != 0) return x;
      const int64_t size = x.size(dim) / count;
      const bool interleaves = below(2) == 0;
      std::vector<ops::Tensor> parts;
      parts.reserve(count);
      for (int64_t i = 0; i < count; ++i) {
        parts.push_back(interleaves ? slice(x, dim, i, x.size(dim), count) : slice(x, dim, i * size, (i + 1) * size));
      }
      if (below(3) == 0) parts = ops::split(x, dim, Shape(count, size));
      if (below(4) == 0) std::swap(parts.front(), parts[1]);
      return cat(parts, below(x.dim()));
    }
  }
}

ops::Tensor tanh_gelu_by_hand(ops::Tensor x, double cubic = 0.044715) {
  const ops::Tensor half = 0.5 * x;
  return half * (1.0 + tanh(std::sqrt(2 / std::numbers::pi) * (x + (cubic * pow(x, 3.0)))));
}

}  // namespace

TEST_CASE("any chain of permutes, reshapes, slices and cats keeps its meaning when simplified") {
  const unsigned seed = GENERATE(range(0U, 300U));
  CAPTURE(seed);
  const auto moves = [&](Tensors x) {
    std::mt19937 random(seed);
    ops::Tensor y = x[0];
    for (int move = 0; move < 6; ++move) y = random_move(y, random);
    return y;
  };
  simplified(moves, {{2, 6, 4}});
}

TEST_CASE("the heads of one projection reach the fused attention without a copy") {
  const int64_t batch = GENERATE(1, 3);
  const Kinds fused{"linear", "attention", "linear"};
  const std::vector<Shape> shapes{{batch, 5, 8}, {24, 8}, {8, 8}};

  const auto as_in_gpt2 = [&](Tensors x) {
    const ops::Tensor qkv = reshape(ops::linear(reshape(x[0], {-1, 8}), x[1]), {batch, 5, 24});
    const std::vector<ops::Tensor> parts = ops::split(qkv, 2, {8, 8, 8});
    const auto heads = [&](int64_t i) { return transpose(reshape(parts[i], {batch, 5, 2, 4}), 1, 2); };
    const ops::Tensor y = ops::scaled_dot_product_attention(heads(0), heads(1), heads(2), {.is_causal = true});
    return ops::linear(reshape(transpose(y, 1, 2), {-1, 8}), x[2]);
  };
  CHECK(simplified(as_in_gpt2, shapes) == fused);

  const auto as_in_multihead_attention = [&](Tensors x) {
    const ops::Tensor rows = ops::linear(transpose(x[0], 0, 1), x[1]);
    const ops::Tensor qkv = transpose(reshape(rows, {1, 5, batch, 3, 8}), 0, -2);
    const auto heads = [&](int64_t i) {
      return reshape(transpose(reshape(slice(qkv, 0, i, i + 1), {5, 2 * batch, 4}), 0, 1), {batch, 2, 5, 4});
    };
    const ops::Tensor y = ops::scaled_dot_product_attention(heads(0), heads(1), heads(2), {});
    return transpose(reshape(ops::linear(reshape(permute(y, {2, 0, 1, 3}), {-1, 8}), x[2]), {5, batch, 8}), 0, 1);
  };
  CHECK(simplified(as_in_multihead_attention, shapes) == fused);
}

TEST_CASE("attention that is written out is fused, unless it has another mask or its weights are needed") {
  const auto [batch, heads] = GENERATE(std::pair<int64_t, int64_t>{1, 1}, std::pair<int64_t, int64_t>{3, 2});
  using Mask = std::function<ops::Tensor(ops::Tensor scores, ops::Tensor distances)>;
  const auto kinds = [batch = batch, heads = heads](const Mask& mask, int dim = -1, bool reads_weights = false) {
    const auto attend = [&](Tensors x) {
      std::vector<ops::Tensor> parts = ops::split(x[0], 2, Shape(3, heads * 4));
      for (ops::Tensor& part : parts) part = transpose(reshape(part, {batch, 5, heads, 4}), 1, 2);
      const ops::Tensor positions = ops::arange(x[0].graph(), 5);
      const ops::Tensor scores = matmul(parts[0] * 0.25, transpose(parts[1], -2, -1)) * 2;
      const ops::Tensor weights = softmax(mask(scores, positions - unsqueeze(positions, 1)), dim);
      const ops::Tensor y = transpose(matmul(weights, parts[2]), 1, 2);
      return reads_weights ? y * amax(weights) : y;
    };
    return simplified(attend, {{batch, 5, 3 * heads * 4}});
  };
  const Kinds fused{"attention"};
  const Mask none = [](ops::Tensor scores, ops::Tensor /*distances*/) { return scores; };
  CHECK(kinds(none) == fused);
  CHECK(kinds([](ops::Tensor scores, ops::Tensor ahead) { return where(ahead > 0, -infinity, scores); }) == fused);
  CHECK(kinds([](ops::Tensor scores, ops::Tensor ahead) { return where(ahead <= 0, scores, -1e9); }) == fused);
  CHECK(kinds([](ops::Tensor scores, ops::Tensor ahead) { return where(ahead > 0, -infinity, 0) + scores; }) == fused);
  CHECK(kinds([](ops::Tensor scores, ops::Tensor /*ahead*/) { return scores / 3; }).back() == "attention");

  const auto is_written_out = [](const Kinds& left) { return std::ranges::count(left, "softmax") == 1; };
  CHECK(is_written_out(kinds([](ops::Tensor scores, ops::Tensor ahead) { return where(ahead > 1, -1e9, scores); })));
  CHECK(is_written_out(kinds([](ops::Tensor scores, ops::Tensor ahead) { return where(ahead < 0, -1e9, scores); })));
  CHECK(is_written_out(kinds([](ops::Tensor scores, ops::Tensor ahead) { return where(ahead > 0, 0, scores); })));
  CHECK(is_written_out(kinds(none, -2)));
  CHECK(std::ranges::count(kinds(none, -1, true), "attention") == 0);
}

TEST_CASE("a linear layer that two ops read is computed once") {
  const auto twice = [](Tensors x) {
    const ops::Tensor y = ops::linear(x[0], x[1]);
    return reshape(y, {2, 3, 4}) * sum(y);
  };
  CHECK(std::ranges::count(simplified(twice, {{6, 5}, {4, 5}}), "linear") == 1);
}

TEST_CASE("GELU is found in its formulas, and in no other") {
  const auto kinds = [](ops::Tensor (*function)(ops::Tensor)) {
    return simplified([&](Tensors x) { return function(x[0]); }, {{3, 7}});
  };
  const Kinds fused{"pointwise"};
  CHECK(kinds([](ops::Tensor x) { return tanh_gelu_by_hand(x); }) == fused);
  CHECK(kinds([](ops::Tensor x) { return (tanh(x * 0.7978845608 * (1 + (0.044715 * x * x))) + 1) * x / 2; }) == fused);
  CHECK(kinds([](ops::Tensor x) { return (1 + erf(x / std::numbers::sqrt2)) * (x * 0.5); }) == fused);
  CHECK(kinds([](ops::Tensor x) { return tanh_gelu_by_hand(x, 0.0447); }) != fused);
  CHECK(kinds([](ops::Tensor x) { return (1 + erf(x / std::numbers::sqrt2)) * x; }) != fused);
  CHECK(kinds([](ops::Tensor x) { return (1 + erf(x / std::numbers::sqrt2)) * (abs(x) * 0.5); }) != fused);
}

TEST_CASE("only the rows from the first on are a position embedding") {
  const int64_t batch = GENERATE(1, 3);
  const auto from = [&](int first) {
    const auto add_positions = [&](Tensors x) {
      return x[0] + call(ops::Embedding(), {unsqueeze(ops::arange(x[0].graph(), 4) + first, 0), x[1]});
    };
    return simplified(add_positions, {{batch, 4, 5}, {6, 5}});
  };
  CHECK(from(0) == Kinds{"position_embedding"});
  CHECK(std::ranges::count(from(2), "embedding") == 1);

  const auto sliced_from = [&](int first) {
    return simplified([&](Tensors x) { return slice(x[1], 0, first, first + 4) + x[0]; }, {{batch, 4, 5}, {6, 5}});
  };
  CHECK(sliced_from(0) == Kinds{"position_embedding"});
  CHECK(sliced_from(1).front() == "slice");
}

TEST_CASE("a mean over an image's pixels is a pool, and another quotient is not") {
  CHECK(simplified([](Tensors x) { return mean(x[0], {2, 3}); }, {{2, 3, 4, 5}}) == Kinds{"avg_pool2d"});
  CHECK(simplified([](Tensors x) { return sum(x[0], {2, 3}) / 4; }, {{2, 3, 4, 5}}) == Kinds{"reduce", "elementwise"});
}

TEST_CASE("a loop's slices of one tensor become one split, unless they overlap") {
  const auto loop = [](int64_t width) {
    const auto multiply_steps = [&](Tensors x) {
      ops::Tensor product = slice(x[0], 1, 1, 1 + width);
      for (const int64_t step : {5, 2, 5, 3}) product = product * slice(x[0], 1, step, step + width);
      return product;
    };
    return simplified(multiply_steps, {{2, 7, 3}});
  };
  CHECK(loop(1) == Kinds{"split", "elementwise", "elementwise", "elementwise", "elementwise"});
  CHECK(std::ranges::count(loop(2), "slice") == 5);
}

TEST_CASE("a product reads a transposed factor where it lies") {
  const auto scores = [](Tensors x) { return matmul(transpose(x[0], 1, 2), transpose(x[1], 1, 2)); };
  CHECK(simplified(scores, {{2, 3, 4}, {2, 5, 3}}) == Kinds{"matmul"});
}

}  // namespace lockstep::test
