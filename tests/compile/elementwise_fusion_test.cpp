#include "backends/op_test/expression.hpp"
#include "backends/op_test/run.hpp"
#include "backends/op_test/tensors.hpp"
#include "lockstep/backends/reference/backend.hpp"
#include "lockstep/compile/compile.hpp"
#include "lockstep/core/random.hpp"
#include "lockstep/ops/elementwise.hpp"
#include "lockstep/ops/embedding.hpp"
#include "support/catch.hpp"

namespace lockstep::test {
namespace {

using ops::Tensor;

struct OnReference {
  Tensor input(const HostTensor& data) { return {program.graph, program.add_input(data)}; }

  std::string launches(const std::vector<Tensor>& results) {
    std::vector<ValueId> bound = program.inputs;
    for (const Tensor result : results) bound.push_back(result.id());
    std::string kinds;
    for (const Launch& launch : compile(program.graph, bound, *backend).launches) {
      kinds += (kinds.empty() ? "" : " ") + launch.kind;
    }
    return kinds;
  }

  std::vector<HostTensor> values(const std::vector<Tensor>& results) {
    program.results = ids_of(results);
    return run(*backend, program);
  }

  std::unique_ptr<Backend> backend = reference::make_backend();
  Program program;
  RandomTensors random;
  Tensor x = input(random.uniform({4, 6}));
  Tensor row = input(random.uniform({6}));
};

}  // namespace

TEST_CASE_METHOD(OnReference, "an activation in primitives is one pass forward and one backward") {
  const Tensor dy = input(random.uniform({4, 6}));
  const Tensor y = call(Expression([](Tensors t) { return t[0] * tanh(log1p(exp(t[0]))); }), {x});
  CHECK(launches({y}) == "elementwise");
  CHECK(launches(ops::grad({y}, {x}, {dy})) == "elementwise");
}

TEST_CASE_METHOD(OnReference, "a value that is needed later is one more output, and one needed before ends a pass") {
  const Tensor between = exp(x) * row;
  CHECK(launches({between, relu(between + x)}) == "elementwise");
  const Tensor total = sum(between, {1}, true);
  CHECK(launches({between / total}) == "elementwise reduce elementwise");
}

TEST_CASE_METHOD(OnReference, "a small operand is computed at its own size, and a broadcast never is") {
  CHECK(launches({x * exp(row)}) == "elementwise elementwise");
  const Tensor wide = expand(row, {4, 6});
  const Tensor first = sum(x * wide * ops::full(program.graph, {}, 2));
  CHECK(launches({first, sum(x - wide)}) == "elementwise reduce elementwise reduce");
}

TEST_CASE_METHOD(OnReference, "a chain past a program's limits is split") {
  Tensor y = x;
  for (size_t link = 0; link < ops::ScalarProgram::max_instructions; ++link) y = sin(y);
  CHECK(launches({y}) == "elementwise elementwise");
  Tensor product = x;
  for (size_t i = 0; i < ops::ScalarProgram::max_inputs; ++i) product = product * input(random.uniform({6}));
  CHECK(launches({product}) == "elementwise elementwise");
}

TEST_CASE_METHOD(OnReference, "what no result needs is dropped, unless it writes in place") {
  const Tensor ids = input(labels({4}, {0, 1, 2, 3}));
  softmax(exp(x), 1);
  call(ops::EmbeddingGradient(4, true), {x, ids, input(random.uniform({4, 6}))});
  CHECK(launches({}) == "embedding_gradient");
}

TEST_CASE_METHOD(OnReference, "no read is moved past a write in place") {
  const Tensor table = input(floats({1, 1}, {3}));
  const Tensor doubled = table * 2;
  const Tensor summed = table + table;
  const Tensor updated =
      call(ops::EmbeddingGradient(1, true), {input(floats({1, 1}, {10})), input(labels({1}, {0})), table});
  const std::vector<HostTensor> results = values({table, doubled * updated, relu(summed)});
  CHECK(results[1] == floats({1, 1}, {6 * 13}));
  CHECK(results[2] == floats({1, 1}, {6}));
}

TEST_CASE_METHOD(OnReference, "the results of one pass are accumulated over micro-batches") {
  const Tensor a = input(floats({2}, {1, 2}));
  const Tensor square = a * a;
  const Tensor cube = reshape(square * a, {1, 2});
  program.sums_so_far = {{square.id(), floats({2}, {10, 20})}, {cube.id(), floats({1, 2}, {100, 200})}};
  CHECK(values({square, cube}) == std::vector{floats({2}, {11, 24}), floats({1, 2}, {101, 208})});
}

TEST_CASE("fusing random graphs and their gradients changes no bit") {
  const uint64_t seed = GENERATE(range(0, 40));
  uint64_t draws = 0;
  const auto below = [&](size_t bound) { return random_bits(seed, draws++) % bound; };
  OnReference on;
  std::vector values{on.x, on.row, on.input(on.random.uniform({4, 1})), on.input(on.random.uniform({4, 6}))};
  const std::vector<Tensor> inputs = values;
  const auto recent = [&] { return values[values.size() - 1 - below(std::min<size_t>(values.size(), 6))]; };
  const std::vector<std::function<Tensor(Tensor, Tensor)>> functions{
      [](Tensor a, Tensor b) { return a + b; },
      [](Tensor a, Tensor b) { return a * sin(b); },
      [](Tensor a, Tensor b) { return relu(a) - detach(b); },
      [](Tensor a, Tensor b) { return where(a < b, a, 0.5); },
      [](Tensor a, Tensor b) { return maximum(a, mean(b, {-1}, true)); },
      [](Tensor a, Tensor b) { return expand(a, {4, 6}) + full_like(b, 1); },
      [](Tensor a, Tensor b) { return call(Expression([](Tensors t) { return tanh(t[0] * t[1]); }), {a, b}); }};
  for (int node = 0; node < 25; ++node) {
    const Tensor a = recent();
    const Tensor b = below(3) == 0 ? values[below(values.size())] : recent();
    values.push_back(functions[below(functions.size())](a, b));
  }
  const std::vector outputs{values.back(), values[inputs.size() + below(24)]};
  std::vector<Tensor> results = ops::grad(outputs, inputs, outputs);
  results.insert(results.end(), outputs.begin(), outputs.end());

  const std::vector<HostTensor> fused = on.values(results);
  on.program.fuse = false;
  CHECK(fused == on.values(results));
}

}  // namespace lockstep::test
