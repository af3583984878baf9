// The expected values are PyTorch 2.13's, or worked out on paper.

#include <numbers>

#include "ops/evaluate.hpp"

namespace lockstep::test {
namespace {

HostTensor counting(const Shape& shape) {
  HostTensor tensor = HostTensor::zeros("", {.shape = shape});
  float next = 0;
  for (float& value : tensor.values<float>()) value = next++;
  return tensor;
}

}  // namespace

TEST_CASE("the functions of one float have their tabulated values, and pass a NaN on") {
  const std::vector<std::pair<ops::Tensor (*)(ops::Tensor), float>> at_a_half{{ops::abs, 0.5F},
                                                                              {ops::sign, 1},
                                                                              {ops::floor, 0},
                                                                              {ops::exp, 1.6487213F},
                                                                              {ops::expm1, 0.6487213F},
                                                                              {ops::log, -0.6931472F},
                                                                              {ops::log1p, 0.4054651F},
                                                                              {ops::sqrt, 0.7071068F},
                                                                              {ops::rsqrt, 1.4142136F},
                                                                              {ops::tanh, 0.4621172F},
                                                                              {ops::sigmoid, 0.6224593F},
                                                                              {ops::erf, 0.5204999F},
                                                                              {ops::sin, 0.4794255F},
                                                                              {ops::cos, 0.8775826F},
                                                                              {ops::relu, 0.5F}};
  for (const auto& row : at_a_half) {
    check_floats(evaluate([&](Tensors x) { return row.first(x[0]); }, {floats({2}, {0.5, not_a_number})}), {2},
                 {row.second, not_a_number});
  }
}

TEST_CASE("minimum, maximum, clamp and amax pass a NaN on") {
  const HostTensor x = floats({3}, {-2, not_a_number, 2});
  check_floats(evaluate([](Tensors t) { return minimum(1, t[0]); }, {x}), {3}, {-2, not_a_number, 1});
  check_floats(evaluate([](Tensors t) { return maximum(t[0], 1); }, {x}), {3}, {1, not_a_number, 2});
  check_floats(evaluate([](Tensors t) { return clamp(t[0], -1, 1); }, {x}), {3}, {-1, not_a_number, 1});
  check_floats(evaluate([](Tensors t) { return amax(t[0]); }, {x}), {}, {not_a_number});
}

TEST_CASE("operands broadcast, and their types are promoted") {
  const HostTensor column = labels({2, 1}, {7, -7});
  check_floats(evaluate([](Tensors x) { return x[0] - x[1]; }, {column, floats({3}, {0, 1, 0.5})}), {2, 3},
               {7, 6, 6.5, -7, -8, -7.5});
  check_floats(evaluate([](Tensors x) { return x[0] / 2; }, {column}), {2, 1}, {3.5, -3.5});
  CHECK(evaluate([](Tensors x) { return floor_divide(x[0], 2); }, {column}) == labels({2, 1}, {3, -4}));
  CHECK(evaluate([](Tensors x) { return (x[0] * 10'000'001) + (x[0] > 0); }, {column}) ==
        labels({2, 1}, {70'000'008, -70'000'007}));
  CHECK(evaluate([](Tensors x) { return cast(x[0], DType::i32); }, {floats({2}, {1.9F, -1.9F})}) ==
        labels({2}, {1, -1}));
}

TEST_CASE("integers lose nothing to a bound or a neighbour of another type") {
  const HostTensor x = labels({2}, {-3, 4});
  CHECK(evaluate([](Tensors t) { return clamp(t[0], 0); }, {x}) == labels({2}, {0, 4}));
  check_floats(evaluate([](Tensors t) { return clamp(t[0], 0.5); }, {x}), {2}, {0.5, 4});
  CHECK(evaluate([](Tensors t) { return ops::cat({t[0] > 0, t[0]}, 0); }, {x}) == labels({4}, {0, 1, -3, 4}));
}

TEST_CASE("comparisons and logic give bools, which choose and are counted") {
  const HostTensor x = counting({4});
  check_floats(evaluate([](Tensors t) { return where(logical_and(t[0] >= 1, t[0] != 2), t[0], -1); }, {x}), {4},
               {-1, 1, -1, 3});
  check_floats(evaluate([](Tensors t) { return sum(logical_or(logical_not(t[0]), t[0] > 1)); }, {x}), {}, {3});
}

TEST_CASE("gradients at ties and kinks are PyTorch's") {
  const HostTensor x = floats({5}, {-2, -1, 0, 1, 2});
  check_floats(gradient([](Tensors t) { return clamp(t[0], -1, 1); }, {x}), {5}, {0, 1, 1, 1, 0});
  check_floats(gradient([](Tensors t) { return abs(t[0]); }, {x}), {5}, {-1, -1, 0, 1, 1});
  check_floats(gradient([](Tensors t) { return maximum(t[0], 1); }, {x}), {5}, {0, 0, 0, 0.5, 1});
  check_floats(gradient([](Tensors t) { return minimum(1, t[0]); }, {x}), {5}, {1, 1, 1, 0.5, 0});
  check_floats(gradient([](Tensors t) { return floor(t[0]) + sign(t[0]); }, {x}), {5}, {0, 0, 0, 0, 0});

  const Function power = [](Tensors t) { return pow(t[0], t[1]); };
  const std::vector at_zero{floats({4}, {0, 0, 0, 2}), floats({4}, {0, 1, 2, 3})};
  check_floats(gradient(power, at_zero, 0), {4}, {0, 1, 0, 12});
  check_floats(gradient(power, at_zero, 1), {4}, {0, 0, 0, 8 * std::numbers::ln2_v<float>});

  constexpr float third = 1.0F / 3;
  check_floats(gradient([](Tensors t) { return amax(t[0], {0, 2}); }, {floats({2, 2, 2}, {1, 1, 0, 5, 1, 0, 2, 3})}),
               {2, 2, 2}, {third, third, 0, 1, third, 0, 0, 0});
}

TEST_CASE("no gradient flows through integers, bools or a detach") {
  const HostTensor x = floats({2}, {3, -2});
  check_floats(gradient([](Tensors t) { return t[0] * detach(t[0]); }, {x}), {2}, {3, -2});
  check_floats(gradient([](Tensors t) { return t[0] * cast(t[0], DType::i32); }, {x}), {2}, {3, -2});
  check_floats(gradient([](Tensors t) { return t[0] * (t[0] > 0); }, {x}), {2}, {1, 0});
  check_floats(gradient([](Tensors t) { return detach(t[0]); }, {x}), {2}, {0, 0});
  check_floats(evaluate([](Tensors t) { return detach(t[0]); }, {x}), {2}, {3, -2});
}

TEST_CASE("a gradient has a gradient") {
  const auto slope = [](Tensors t) {
    const ops::Tensor y = sin(t[0]) * t[0];
    return ops::grad({y}, {t[0]}, {full_like(y, 1)}).front();
  };
  check_floats(gradient(slope, {floats({1}, {1})}), {1}, {(2 * std::cos(1.0F)) - std::sin(1.0F)});
}

TEST_CASE("reductions take any dims") {
  const HostTensor x = counting({2, 3, 2});
  check_floats(evaluate([](Tensors t) { return sum(t[0], {0, -1}); }, {x}), {3}, {14, 22, 30});
  check_floats(evaluate([](Tensors t) { return mean(t[0], {1}, true); }, {x}), {2, 1, 2}, {2, 3, 8, 9});
  check_floats(evaluate([](Tensors t) { return amin(t[0], {1, 2}); }, {x}), {2}, {0, 6});
  check_floats(evaluate([](Tensors t) { return softmax(log(t[0]), 0); }, {floats({2, 2}, {1, 1, 3, 4})}), {2, 2},
               {0.25, 0.2F, 0.75, 0.8F});
  CHECK(evaluate([](Tensors t) { return argmax(t[0], 1); },
                 {floats({2, 4}, {1, not_a_number, 3, not_a_number, 2, 5, 5, 1})}) == labels({2}, {1, 1}));
}

TEST_CASE("matmul takes vectors and transposes, and broadcasts its batch") {
  const Function product = [](Tensors t) { return matmul(t[0], t[1]); };
  check_floats(evaluate(product, {counting({3}), counting({3})}), {}, {5});
  check_floats(evaluate(product, {counting({2, 1, 2}), counting({2, 2})}), {2, 1, 2}, {2, 3, 6, 11});
  check_floats(evaluate(product, {counting({2}), counting({2, 2, 2})}), {2, 2}, {2, 3, 6, 7});
  check_floats(gradient(product, {counting({1, 2}), counting({2, 2, 2})}), {1, 2}, {10, 18});
  check_floats(evaluate([](Tensors t) { return matmul(t[0], t[0], {.a = true}); }, {counting({3, 2})}), {2, 2},
               {20, 26, 26, 35});
  check_floats(evaluate([](Tensors t) { return matmul(t[0], t[0], {.b = true}); }, {counting({2, 3})}), {2, 2},
               {5, 14, 14, 50});
}

TEST_CASE("elements move as in PyTorch") {
  const HostTensor x = counting({2, 3});
  check_floats(evaluate([](Tensors t) { return transpose(t[0], 0, -1); }, {x}), {3, 2}, {0, 3, 1, 4, 2, 5});
  check_floats(evaluate([](Tensors t) { return permute(t[0], {2, 0, 1}); }, {counting({2, 2, 2})}), {2, 2, 2},
               {0, 2, 4, 6, 1, 3, 5, 7});
  check_floats(evaluate([](Tensors t) { return slice(reshape(t[0], {-1}), 0, -5, 99, 2); }, {x}), {3}, {1, 3, 5});
  check_floats(evaluate([](Tensors t) { return pad(t[0], 1, 1, 0); }, {x}), {2, 4}, {0, 0, 1, 2, 0, 3, 4, 5});
  CHECK(evaluate([](Tensors t) { return ops::cat({t[0], ops::arange(t[0].graph(), 2)}, 0); }, {labels({1}, {7})}) ==
        labels({3}, {7, 0, 1}));
}

TEST_CASE("an index out of range gathers a NaN, and scatters nothing") {
  const HostTensor x = counting({2, 3});
  const HostTensor index = labels({2, 2}, {2, 2, -1, 0});
  const Function scatter = [](Tensors t) { return scatter_add(t[0], 1, t[1], t[2]); };
  const std::vector scattered{x, index, floats({2, 2}, {10, 20, 30, 40})};
  check_floats(evaluate([](Tensors t) { return gather(t[0], 1, t[1]); }, {x, index}), {2, 2}, {2, 2, not_a_number, 3});
  check_floats(evaluate([](Tensors t) { return index_select(t[0], 1, t[1]); }, {x, labels({2}, {1, 3})}), {2, 2},
               {1, not_a_number, 4, not_a_number});
  check_floats(evaluate(scatter, scattered), {2, 3}, {0, 1, 32, 43, 4, 5});
  check_floats(gradient(scatter, scattered, 2), {2, 2}, {1, 1, 0, 1});
}

TEST_CASE("empty tensors reach no kernel") {
  const HostTensor x = counting({2, 3});
  const auto none = [](Tensors t) { return exp(slice(t[0], 1, 1, 1)); };
  const Function total = [&](Tensors t) { return sum(none(t), {1}) + sum(ops::cat({none(t), t[0]}, 1), {1}); };
  check_floats(evaluate(none, {x}), {2, 0}, {});
  check_floats(evaluate(total, {x}), {2}, {3, 12});
  check_floats(gradient(total, {x}), {2, 3}, {1, 1, 1, 1, 1, 1});
  check_floats(evaluate([&](Tensors t) { return matmul(none(t), none(t), {.b = true}); }, {x}), {2, 2}, {0, 0, 0, 0});
  check_floats(evaluate([&](Tensors t) { return pad(none(t), 1, 1, 0); }, {x}), {2, 1}, {0, 0});
}

TEST_CASE("shapes and types that do not fit are refused by name") {
  Graph graph;
  const ops::Tensor x(graph, graph.add_input("x", {{2, 3}}));
  CHECK_THROWS_WITH(x * transpose(x, 0, 1), "needs shapes that broadcast, but gets [2, 3] and [3, 2]");
  CHECK_THROWS_WITH(matmul(x, x), "cannot multiply f32[2, 3] by f32[2, 3]");
  CHECK_THROWS_WITH(sum(x, {2}), "works along dim 2, which [2, 3] lacks");
  CHECK_THROWS_WITH(reshape(x, {4, -1}), "cannot reshape [2, 3] to [4, -1]");
  CHECK_THROWS_WITH(permute(x, {0, 0}), "must name each dim of [2, 3] once");
  CHECK_THROWS_WITH(expand(x, {3}), "cannot expand [2, 3] to [3]");
  CHECK_THROWS_WITH(where(x, x, 0), "needs a condition of bools, but gets f32[2, 3]");
  CHECK_THROWS_WITH(gather(x, 0, x), "needs an index of i32, but gets f32[2, 3]");
}

}  // namespace lockstep::test
