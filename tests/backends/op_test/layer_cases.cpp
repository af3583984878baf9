#include "backends/op_test/table.hpp"
#include "lockstep/ops/bias.hpp"
#include "lockstep/ops/conv2d.hpp"
#include "lockstep/ops/linear.hpp"
#include "lockstep/ops/pool2d.hpp"

namespace lockstep::test {
namespace {

// Up to some thousand products of about 1, added as floats in any order.
constexpr double sum_tolerance = 1e-4;
// Finite differences run the reference many times.
constexpr int64_t largest_differentiated = 2000;

struct Layer {
  Shape x;
  int64_t outputs;
  ops::Window window;
  int64_t groups = 1;
  bool bias = true;
  bool nan_in_x = false;
};

// The inputs of the forward op.
std::vector<HostTensor> layer_inputs(Table& table, const Layer& layer, const Shape& weight) {
  std::vector inputs{table.random.uniform(layer.x), table.random.uniform(weight)};
  if (layer.nan_in_x) inputs[0] = with(inputs[0], {{element_count(layer.x) / 2, not_a_number}});
  if (layer.bias) inputs.push_back(table.random.uniform({layer.outputs}));
  return inputs;
}

Checks forward_checks(const Layer& layer) {
  const bool small = element_count(layer.x) <= largest_differentiated && layer.outputs < 64;
  return {.tolerance = sum_tolerance, .differentiable = small && !layer.nan_in_x ? (layer.bias ? 3U : 2U) : 0U};
}

void add_linear(Table& table, std::string_view what, const Layer& layer) {
  const std::vector<HostTensor> inputs = layer_inputs(table, layer, {layer.outputs, layer.x.back()});
  Shape y = layer.x;
  y.back() = layer.outputs;
  const HostTensor dy = table.random.uniform(y);
  table.add(ops::Linear(), what, inputs, forward_checks(layer));
  table.add(ops::LinearInputGradient(), what, {dy, inputs[1]}, {sum_tolerance});
  table.add(ops::LinearWeightGradient(), what, {dy, inputs[0]}, {sum_tolerance});
}

void add_transposed_linear(Table& table, std::string_view what, const Layer& layer) {
  table.add(ops::Linear(true), what, layer_inputs(table, layer, {layer.x.back(), layer.outputs}),
            forward_checks(layer));
}

void add_conv2d(Table& table, std::string_view what, const Layer& layer) {
  const ops::Convolution convolution{.window = layer.window, .groups = layer.groups};
  const Shape weight{layer.outputs, layer.x[1] / layer.groups, layer.window.size[0], layer.window.size[1]};
  const std::vector<HostTensor> inputs = layer_inputs(table, layer, weight);
  const ops::Extent positions = ops::window_positions(layer.window, layer.x);
  const HostTensor dy = table.random.uniform({layer.x[0], layer.outputs, positions[0], positions[1]});
  table.add(ops::Conv2d(convolution), what, inputs, forward_checks(layer));
  const bool is_tiny = layer.outputs < 10 && forward_checks(layer).differentiable > 0;
  table.add(ops::Conv2dInputGradient(convolution, layer.x), what, {dy, inputs[1]}, {sum_tolerance, is_tiny ? 2U : 0U});
  table.add(ops::Conv2dWeightGradient(convolution), what, {dy, inputs[0]}, {sum_tolerance});
}

void add_pool(Table& table, std::string_view what, const HostTensor& x, const ops::Window& window,
              size_t differentiable = 0) {
  const Shape& shape = x.type.shape;
  const ops::Extent positions = ops::window_positions(window, shape);
  const HostTensor dy = table.random.uniform({shape[0], shape[1], positions[0], positions[1]});
  table.add(ops::MaxPool2d(window), what, {x}, {.differentiable = differentiable});
  table.add(ops::MaxPool2dGradient(window), what, {dy, x}, {1e-6});
}

void add_linear_cases(Table& table) {
  add_linear(table, "one of everything", {.x = {1, 1}, .outputs = 1});
  add_linear(table, "one row", {.x = {1, 37}, .outputs = 19});
  add_linear(table, "one row of even length", {.x = {1, 70}, .outputs = 19});
  add_linear(table, "two rows of even length", {.x = {2, 70}, .outputs = 19});
  add_linear(table, "one input", {.x = {23, 1}, .outputs = 5});
  add_linear(table, "one output", {.x = {23, 41}, .outputs = 1});
  add_linear(table, "primes, no bias", {.x = {7, 13}, .outputs = 11, .bias = false});
  add_linear(table, "a sequence", {.x = {3, 5, 17}, .outputs = 33});
  add_linear(table, "four axes", {.x = {2, 3, 4, 5}, .outputs = 6});
  add_linear(table, "whole tiles", {.x = {64, 128}, .outputs = 64});
  add_linear(table, "tiles with tails", {.x = {67, 131}, .outputs = 149});
  add_linear(table, "many inputs", {.x = {9, 1100}, .outputs = 70});
  add_linear(table, "many outputs", {.x = {70, 9}, .outputs = 1100});
  add_linear(table, "many rows", {.x = {1100, 70}, .outputs = 9});
  add_linear(table, "rows of a power of two in", {.x = {33, 512}, .outputs = 35});
  add_linear(table, "rows of a power of two out", {.x = {33, 35}, .outputs = 512});
  add_transposed_linear(table, "a weight of [in, out]", {.x = {3, 5, 17}, .outputs = 33});
  add_transposed_linear(table, "a weight of [in, out], one row", {.x = {1, 37}, .outputs = 19, .bias = false});
  add_transposed_linear(table, "a weight of [in, out], many inputs", {.x = {67, 1100}, .outputs = 149});
  add_linear(table, "a NaN", {.x = {5, 19}, .outputs = 7, .nan_in_x = true});
}

void add_conv2d_cases(Table& table) {
  const ops::Window same{.size = {3, 3}, .padding = {1, 1}};
  add_conv2d(table, "one of everything", {.x = {1, 1, 1, 1}, .outputs = 1});
  add_conv2d(table, "a grey image", {.x = {3, 1, 13, 11}, .outputs = 32, .window = same});
  add_conv2d(table, "a colour stem",
             {.x = {2, 3, 17, 15}, .outputs = 19, .window = {.size = {7, 7}, .stride = {2, 2}, .padding = {3, 3}}});
  add_conv2d(table, "whole panels, few tiles", {.x = {3, 32, 7, 7}, .outputs = 64, .window = same});
  add_conv2d(table, "channel tails, no bias", {.x = {2, 19, 5, 7}, .outputs = 37, .window = same, .bias = false});
  add_conv2d(table, "one output channel", {.x = {2, 18, 5, 6}, .outputs = 1, .window = same});
  add_conv2d(table, "1×1", {.x = {2, 17, 5, 3}, .outputs = 9});
  add_conv2d(table, "1×1 with a stride", {.x = {2, 16, 6, 7}, .outputs = 32, .window = {.stride = {2, 2}}});
  add_conv2d(table, "a stride that leaves rows over",
             {.x = {2, 21, 9, 10}, .outputs = 5, .window = {.size = {2, 3}, .stride = {3, 2}}});
  add_conv2d(table, "nothing square",
             {.x = {2, 5, 11, 9},
              .outputs = 7,
              .window = {.size = {3, 2}, .stride = {2, 1}, .padding = {2, 1}, .dilation = {1, 3}}});
  add_conv2d(table, "dilation",
             {.x = {1, 16, 9, 9}, .outputs = 16, .window = {.size = {3, 3}, .padding = {2, 2}, .dilation = {2, 2}}});
  add_conv2d(table, "more padding than window",
             {.x = {2, 17, 3, 2}, .outputs = 3, .window = {.size = {2, 2}, .padding = {3, 2}}});
  add_conv2d(table, "a window of the whole image", {.x = {3, 4, 5, 6}, .outputs = 7, .window = {.size = {5, 6}}});
  add_conv2d(table, "groups", {.x = {2, 6, 7, 5}, .outputs = 9, .window = same, .groups = 3});
  add_conv2d(table, "wide groups", {.x = {2, 32, 5, 5}, .outputs = 32, .window = same, .groups = 2});
  add_conv2d(table, "depthwise", {.x = {2, 19, 6, 5}, .outputs = 19, .window = same, .groups = 19});
  add_conv2d(table, "depthwise with more padding than window, two filters each",
             {.x = {2, 8, 3, 2}, .outputs = 16, .window = {.size = {2, 2}, .padding = {5, 3}}, .groups = 8});
  add_conv2d(table, "a dilated line, depthwise",
             {.x = {2, 16, 1, 40},
              .outputs = 16,
              .window = {.size = {1, 7}, .padding = {0, 24}, .dilation = {1, 4}},
              .groups = 16});
  add_conv2d(table, "a line with a stride above its window",
             {.x = {2, 32, 1, 43}, .outputs = 32, .window = {.size = {1, 3}, .stride = {1, 5}, .padding = {0, 4}}});
  add_conv2d(table, "windows in the padding alone",
             {.x = {2, 32, 2, 2}, .outputs = 32, .window = {.stride = {7, 7}, .padding = {3, 3}}});
  add_conv2d(table, "many pixels", {.x = {5, 2, 29, 31}, .outputs = 6, .window = same});
  add_conv2d(table, "many tiles with tails", {.x = {7, 33, 7, 8}, .outputs = 35, .window = same});
  add_conv2d(table, "many tiles, padded unevenly, no bias",
             {.x = {2, 40, 13, 17}, .outputs = 32, .window = {.size = {3, 3}, .padding = {0, 2}}, .bias = false});
  add_conv2d(table, "whole panels, an odd count of tiles", {.x = {5, 64, 5, 9}, .outputs = 32, .window = same});
  add_conv2d(table, "few tiles, wide tails", {.x = {33, 17, 2, 2}, .outputs = 101, .window = same});
  add_conv2d(table, "large tiles with tails", {.x = {9, 19, 15, 16}, .outputs = 21, .window = same});
  add_conv2d(table, "5×5 tiles", {.x = {3, 9, 7, 8}, .outputs = 21, .window = {.size = {5, 5}, .padding = {2, 1}}});
  add_conv2d(table, "5×5, few tiles", {.x = {8, 10, 8, 7}, .outputs = 40, .window = {.size = {5, 5}}});
  add_conv2d(table, "one pixel", {.x = {7, 20, 1, 1}, .outputs = 24, .window = same});
  add_conv2d(table, "5×5 with a stride, small images",
             {.x = {29, 6, 5, 4}, .outputs = 20, .window = {.size = {5, 5}, .stride = {2, 2}, .padding = {2, 2}}});
  add_conv2d(table, "a NaN among many tiles", {.x = {3, 33, 7, 7}, .outputs = 32, .window = same, .nan_in_x = true});
  add_conv2d(table, "a NaN", {.x = {3, 3, 5, 5}, .outputs = 4, .window = same, .nan_in_x = true});
  add_conv2d(table, "a NaN among many channels", {.x = {3, 17, 5, 5}, .outputs = 16, .window = same, .nan_in_x = true});
}

void add_pool_cases(Table& table) {
  RandomTensors& random = table.random;
  const ops::Window halving{.size = {2, 2}, .stride = {2, 2}};
  const ops::Window overlapping{.size = {3, 3}, .stride = {2, 2}, .padding = {1, 1}};
  add_pool(table, "one of everything", random.spaced({1, 1, 1, 1}), {}, 1);
  add_pool(table, "halving", random.spaced({2, 3, 4, 6}), halving, 1);
  add_pool(table, "overlapping", random.spaced({2, 3, 7, 6}), overlapping, 1);
  add_pool(table, "nothing square", random.spaced({1, 5, 7, 9}), {.size = {2, 3}, .stride = {1, 2}, .padding = {1, 0}},
           1);
  add_pool(table, "gaps between windows", random.uniform({2, 17, 8, 9}), {.size = {2, 2}, .stride = {3, 4}});
  add_pool(table, "rows left over", random.uniform({3, 35, 7, 9}), halving);
  add_pool(table, "many pixels", random.uniform({5, 32, 20, 22}), halving);
  add_pool(table, "padded halving", random.uniform({2, 9, 5, 6}),
           {.size = {2, 2}, .stride = {2, 2}, .padding = {1, 1}});
  add_pool(table, "ties", random.ties({2, 19, 6, 6}), halving);
  add_pool(table, "overlapping ties", random.ties({2, 19, 7, 7}), overlapping);
  add_pool(table, "all below the padding", random.uniform({1, 4, 5, 5}, -9, -1), overlapping);
  add_pool(table, "all −∞", floats({1, 1, 2, 3}, std::vector(6, -infinity)), overlapping);
  // One NaN in each place of a window, and one beside an infinity.
  const HostTensor special = with(random.uniform({1, 5, 4, 4}), {{0, not_a_number},
                                                                 {17, not_a_number},
                                                                 {36, not_a_number},
                                                                 {53, not_a_number},
                                                                 {64, not_a_number},
                                                                 {65, infinity},
                                                                 {79, infinity}});
  add_pool(table, "NaN and ∞", special, halving);
  add_pool(table, "overlapping NaN and ∞", special, overlapping);

  // A GPU takes channels by eights, and keeps a window's winner in a byte.
  add_pool(table, "16 channels", random.uniform({3, 16, 9, 12}), overlapping);
  add_pool(table, "16 channels of ties", random.ties({2, 16, 7, 8}), overlapping);
  add_pool(table, "8 channels, nothing square", random.ties({2, 8, 9, 13}),
           {.size = {2, 5}, .stride = {3, 2}, .padding = {1, 2}});
  add_pool(table, "8 channels of −∞", floats({1, 8, 2, 3}, std::vector(48, -infinity)), overlapping);
  add_pool(table, "8 channels with NaNs",
           with(random.uniform({1, 8, 4, 4}),
                {{0, not_a_number}, {1, not_a_number}, {21, not_a_number}, {22, infinity}, {127, not_a_number}}),
           overlapping);
  add_pool(table, "the last of 256 taps", with(random.uniform({1, 8, 16, 16}), {{255, 2}}), {.size = {16, 16}});
  add_pool(table, "the last of 272 taps", with(random.uniform({1, 8, 17, 17}), {{288, 2}}), {.size = {16, 17}});
}

void add_bias_cases(Table& table) {
  for (const Shape& shape : {Shape{1, 1}, {37, 10}, {3, 5, 67}, {2, 3, 4, 5}, {1031, 65}}) {
    table.add(ops::BiasGradient(shape.size() - 1), "last of " + to_string(shape), {table.random.uniform(shape)},
              {sum_tolerance});
  }
  for (const Shape& shape : {Shape{1, 1, 1, 1}, {3, 19, 5, 7}, {5, 32, 21, 23}, {2, 3, 1, 1}}) {
    table.add(ops::BiasGradient(1), "channels of " + to_string(shape), {table.random.uniform(shape)}, {sum_tolerance});
  }
  table.add(ops::BiasGradient(1), "NaN and ∞", {with(table.random.uniform({4, 5}), {{6, not_a_number}, {8, infinity}})},
            {sum_tolerance});
}

}  // namespace

void add_layer_cases(Table& table) {
  add_linear_cases(table);
  add_conv2d_cases(table);
  add_pool_cases(table);
  add_bias_cases(table);
}

}  // namespace lockstep::test
