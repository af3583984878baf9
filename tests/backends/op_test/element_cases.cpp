#include <bit>

#include <algorithm>

#include "backends/op_test/table.hpp"
#include "lockstep/ops/dropout.hpp"
#include "lockstep/ops/loss.hpp"
#include "lockstep/ops/pointwise.hpp"
#include "lockstep/ops/random.hpp"
#include "lockstep/ops/reshape.hpp"

namespace lockstep::test {
namespace {

using enum ops::PointwiseFunction;
using Chain = std::vector<ops::PointwiseFunction>;

constexpr double function_tolerance = 2e-6;
constexpr double loss_tolerance = 1e-5;

void add_chain(Table& table, std::string_view what, const Chain& chain, const Shape& shape) {
  std::vector inputs{table.random.uniform(shape, -3, 3)};
  for (const ops::PointwiseFunction function : chain) {
    if (ops::takes_operand(function)) inputs.push_back(table.random.uniform(shape));
  }
  table.add(ops::Pointwise(chain), what, inputs, {function_tolerance});
}

void add_activation(Table& table, const std::string& name, ops::PointwiseFunction function,
                    ops::PointwiseFunction gradient) {
  const ops::Pointwise forward(function);
  const ops::Pointwise backward(gradient);
  table.add(forward, name, {table.random.spaced({3, 37})}, {.tolerance = function_tolerance, .differentiable = 1});
  table.add(forward, name + " over its range", {table.random.uniform({1031}, -12, 12)}, {function_tolerance});
  const HostTensor extremes =
      floats({12}, {0, -0.0F, 1e-20F, -1e-6F, 50, -50, 200, -200, 1e9F, -1e9F, 1, not_a_number});
  table.add(forward, name + " of extremes and NaN", {extremes}, {function_tolerance});
  table.add(forward, name + " of ∞", {floats({1}, {infinity})}, {function_tolerance});

  const bool operand_is_x = function == gelu || function == gelu_tanh;
  const HostTensor operand = operand_is_x ? table.random.uniform({1031}, -12, 12) : table.random.uniform({1031});
  table.add(backward, name + "'s gradient", {table.random.uniform({1031}), operand}, {5 * function_tolerance});
  table.add(backward, name + "'s gradient of extremes and NaN",
            {with(table.random.uniform({12}), {{10, not_a_number}}), extremes}, {function_tolerance});
}

void add_pointwise_cases(Table& table) {
  add_activation(table, "relu", relu, relu_gradient);
  add_activation(table, "gelu", gelu, gelu_gradient);
  add_activation(table, "gelu_tanh", gelu_tanh, gelu_tanh_gradient);
  add_activation(table, "tanh", tanh, tanh_gradient);
  add_activation(table, "sigmoid", sigmoid, sigmoid_gradient);
  table.add(ops::Pointwise(Chain{relu, tanh}), "relu of −∞", {floats({2}, {-infinity, 0})});
  table.add(ops::Pointwise(add), "add", {table.random.uniform({5, 7}), table.random.uniform({5, 7})},
            {.differentiable = 2});
  add_chain(table, "one element", {sigmoid}, {1, 1});
  add_chain(table, "a residual's end", {add, relu}, {2, 19, 3, 5});
  add_chain(table, "a chain of activations", {gelu, tanh, relu, sigmoid}, {7, 33});
  add_chain(table, "a chain of operands", {add, tanh_gradient, relu_gradient, gelu_gradient}, {2, 5, 7, 3});
  add_chain(table, "operands between activations", {tanh, add, gelu_tanh, sigmoid_gradient}, {3, 5, 67});
  add_chain(table, "many elements", {relu, add}, {7, 10007});
}

void add_dropout_cases(Table& table) {
  RandomTensors& random = table.random;
  table.add(ops::Dropout(0.5, 0), "one element", {random.uniform({1, 1}), random.keys(1)});
  table.add(ops::Dropout(0.3, 4), "tails", {random.uniform({5, 37}), random.keys(5)}, {.differentiable = 1});
  table.add(ops::Dropout(0.9, 2), "an image", {random.uniform({3, 19, 5, 7}), random.keys(3)}, {.differentiable = 1});
  table.add(ops::Dropout(0, 1), "p = 0", {random.uniform({2, 9}), random.keys(2)});
  table.add(ops::Dropout(0.1, 7), "many elements", {random.uniform({3, 20011}), random.keys(3)});
  table.add(ops::Dropout(0.5, 3), "NaN", {floats({1, 20}, std::vector(20, not_a_number)), random.keys(1)});
  table.add(ops::Uniform(1, 0), "one element", {random.keys(1)});
  table.add(ops::Uniform(37, 4), "tails", {random.keys(5)});
  table.add(ops::Uniform(20011, 7), "many elements", {random.keys(3)});
}

void add_reshape_cases(Table& table) {
  RandomTensors& random = table.random;
  table.add(ops::Reshape({2, 105}), "flatten", {random.uniform({2, 3, 5, 7})}, {.differentiable = 1});
  for (const Shape& shape :
       {Shape{1, 1, 1, 1}, {2, 1, 3, 5}, {2, 5, 1, 1}, {3, 3, 5, 7}, {2, 37, 7, 5}, {9, 64, 8, 15}}) {
    const HostTensor x = random.uniform(shape);
    table.add(ops::Reorder(Layout::row_major, Layout::channels_last), "to channels last " + to_string(shape), {x});
    table.add(ops::Reorder(Layout::channels_last, Layout::row_major), "to row-major " + to_string(shape), {x});
  }
  // The last two are ties, and the NaN would round to 0.
  const float full_nan = std::bit_cast<float>(0x7FFFFFFF);
  const HostTensor special = with(random.uniform({2, 19, 3, 5}),
                                  {{0, full_nan}, {1, -infinity}, {2, 3.4e38F}, {3, 1 + 0x1p-8F}, {4, 1 + 0x3p-8F}});
  for (const Layout layout : {Layout::row_major, Layout::channels_last}) {
    const std::string how = layout == Layout::row_major ? "bf16" : "bf16, channels last";
    table.add(ops::Reorder(Layout::row_major, layout, Precision::fp32, Precision::bf16), "to " + how, {special});
    table.add(ops::Reorder(layout, Layout::row_major, Precision::bf16, Precision::fp32), "from " + how, {special});
    table.add(ops::Reorder(layout, Layout::row_major, Precision::bf16, Precision::bf16), "within " + how, {special});
  }
  table.add(ops::Reorder(Layout::row_major, Layout::row_major), "a copy of integers", {random.keys(5)});
}

void add_cross_entropy_cases(Table& table) {
  RandomTensors& random = table.random;
  const auto add_rows = [&](std::string_view what, const HostTensor& logits, float smoothing, size_t differentiable) {
    const Shape& shape = logits.type.shape;
    table.add(ops::CrossEntropy({.label_smoothing = smoothing}, true), what,
              {logits, random.classes(Shape(shape.begin(), shape.end() - 1), shape.back())},
              {.tolerance = loss_tolerance, .differentiable = differentiable});
  };
  add_rows("one class", random.uniform({1, 1}), 0, 1);
  add_rows("ten classes", random.uniform({37, 10}, -4, 4), 0, 1);
  add_rows("smoothing", random.uniform({5, 35}, -4, 4), 0.1F, 1);
  add_rows("a sequence", random.uniform({3, 5, 16}, -4, 4), 0, 1);
  add_rows("four axes", random.uniform({2, 3, 2, 5}, -4, 4), 0, 1);
  add_rows("many classes", random.uniform({7, 5003}, -9, 9), 0.2F, 0);
  add_rows("many rows", random.uniform({4099, 3}, -4, 4), 0, 0);
  add_rows("ties", random.ties({200, 3}), 0, 0);
  add_rows("ties past a vector", random.ties({200, 37}), 0, 0);
  add_rows("ties past a block", random.ties({5, 4099}), 0, 0);
  add_rows("whole vectors", random.uniform({5, 2056}, -9, 9), 0, 0);
  HostTensor ruled_out = random.uniform({2, 1043}, -4, 4);
  std::ranges::fill(ruled_out.values<float>().first(1035), -infinity);
  table.add(ops::CrossEntropy({}, true), "a row that starts with many −∞", {ruled_out, labels({2}, {1040, 7})},
            {loss_tolerance});
  add_rows("logits that would overflow", random.uniform({9, 21}, -3e4, 3e4), 0, 0);
  add_rows("a large common offset", random.uniform({9, 21}, 1e4, 1e4 + 3), 0.1F, 0);
  table.add(ops::CrossEntropy({.label_smoothing = 0.1F}, false), "no gradient",
            {random.uniform({9, 7}), random.classes({9}, 7)}, {loss_tolerance});
  table.add(ops::CrossEntropy({}, true), "NaN and ∞",
            {floats({5, 3}, {not_a_number, 1, 2, 9, 1, not_a_number, 1, infinity, 2, -infinity, 2, 1, 1, 2, 3}),
             labels({5}, {0, 0, 0, 1, 2})},
            {loss_tolerance});
}

void add_squared_error_cases(Table& table) {
  RandomTensors& random = table.random;
  for (const Shape& shape : {Shape{1, 1}, {37, 1}, {5, 35}, {2, 3, 5, 4}}) {
    table.add(ops::SquaredError(true), to_string(shape), {random.uniform(shape), random.uniform(shape)},
              {.tolerance = loss_tolerance, .differentiable = 1});
  }
  table.add(ops::SquaredError(true), "wide", {random.uniform({7, 5003}), random.uniform({7, 5003})}, {loss_tolerance});
  table.add(ops::SquaredError(false), "no gradient", {random.uniform({9, 1}), random.uniform({9})}, {loss_tolerance});
  table.add(ops::SquaredError(true), "NaN and ∞",
            {with(random.uniform({3, 4}), {{1, not_a_number}, {6, infinity}}), random.uniform({3, 4})},
            {loss_tolerance});
}

}  // namespace

void add_element_cases(Table& table) {
  add_pointwise_cases(table);
  add_dropout_cases(table);
  add_reshape_cases(table);
  add_cross_entropy_cases(table);
  add_squared_error_cases(table);
}

}  // namespace lockstep::test
