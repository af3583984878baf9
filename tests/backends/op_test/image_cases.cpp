#include "backends/op_test/table.hpp"
#include "lockstep/ops/batch_norm.hpp"
#include "lockstep/ops/concat.hpp"
#include "lockstep/ops/normalize.hpp"
#include "lockstep/ops/pool2d.hpp"
#include "lockstep/ops/primitives.hpp"
#include "lockstep/ops/split.hpp"

namespace lockstep::test {
namespace {

constexpr double eps = 1e-5;

void add_batch_norm(Table& table, std::string_view what, const HostTensor& x, const Checks& checks) {
  const Shape channels{x.type.shape[1]};
  const HostTensor weight = table.random.uniform(channels);
  const HostTensor bias = table.random.uniform(channels);
  const HostTensor mean = table.random.uniform(channels);
  const HostTensor spread = table.random.uniform(channels, 0.5F, 2);
  const HostTensor dy = table.random.uniform(x.type.shape);
  const Checks sums{.tolerance = 5 * checks.tolerance};
  table.add(ops::BatchNorm(eps), what, {x, weight, bias}, checks);
  table.add(ops::BatchNormInference(eps), what, {x, weight, bias, mean, spread}, checks);
  table.add(ops::BatchNormGradient(), what, {dy, x, weight, mean, spread}, sums);
  table.add(ops::BatchNormInferenceGradient(eps), what, {dy, x, weight, mean, spread}, sums);
}

void add_batch_norm_cases(Table& table) {
  constexpr double tolerance = 2e-5;
  RandomTensors& random = table.random;
  for (const Shape& shape : {Shape{9, 5}, {4, 3, 7}, {3, 19, 2, 5}}) {
    add_batch_norm(table, to_string(shape), random.uniform(shape, -2, 3), {tolerance, 3});
  }
  for (const Shape& shape : {Shape{1, 6, 4, 5}, {7, 9, 1, 1}, {3, 1, 9, 11}, {301, 35}, {5, 32, 13, 17}, {3, 8, 131}}) {
    add_batch_norm(table, to_string(shape), random.uniform(shape, -2, 3), {tolerance});
  }
  add_batch_norm(table, "one value per channel", random.uniform({1, 7}), {tolerance});
  add_batch_norm(table, "a NaN", with(random.uniform({2, 8, 3, 3}), {{20, not_a_number}}), {tolerance});
  // The mean of the squares less the square of the mean would be off by half.
  table.add(ops::BatchNorm(eps), "a large common offset",
            {random.uniform({4, 8, 9, 9}, 1000, 1002), random.uniform({8}), random.uniform({8})}, {3e-4});
}

void add_average(Table& table, std::string_view what, const Shape& x, const ops::Averaging& averaging) {
  constexpr double tolerance = 2e-6;
  const ops::Extent positions = ops::window_positions(averaging.window, x);
  table.add(ops::AvgPool2d(averaging), what, {table.random.uniform(x)},
            {.tolerance = tolerance, .differentiable = element_count(x) < 2000 ? 1U : 0U});
  table.add(ops::AvgPool2dGradient(averaging, x), what,
            {table.random.uniform({x[0], x[1], positions[0], positions[1]})}, {tolerance});
}

void add_average_pool_cases(Table& table) {
  const ops::Window halving{.size = {2, 2}, .stride = {2, 2}};
  const ops::Window overlapping{.size = {3, 3}, .stride = {2, 2}, .padding = {1, 1}};
  add_average(table, "one of everything", {1, 1, 1, 1}, {});
  add_average(table, "halving", {5, 32, 20, 22}, {halving});
  add_average(table, "rows left over", {2, 19, 5, 7}, {halving});
  add_average(table, "overlapping", {2, 9, 7, 6}, {overlapping});
  add_average(table, "without the padding", {2, 9, 7, 6}, {.window = overlapping, .count_include_pad = false});
  add_average(table, "gaps between windows", {2, 3, 8, 9}, {{.size = {1, 2}, .stride = {3, 4}}});
  add_average(table, "global", {3, 35, 4, 3}, {{.size = {4, 3}}});
  add_average(table, "global, 24 channels", {3, 24, 7, 7}, {{.size = {7, 7}}});
  add_average(table, "8 channels without the padding", {2, 8, 7, 6},
              {.window = overlapping, .count_include_pad = false});
  add_average(table, "a stride past 32 bits", {2, 8, 3, 5}, {{.size = {2, 2}, .stride = {int64_t{1} << 32, 2}}});
}

void add_concat(Table& table, Shape shape, size_t axis, const std::vector<int64_t>& sizes) {
  std::vector<HostTensor> parts;
  int64_t joined = 0;
  for (const int64_t size : sizes) {
    shape[axis] = size;
    parts.push_back(table.random.uniform(shape));
    joined += size;
  }
  shape[axis] = joined;
  const std::string what = fmt::format("axis {} of {}", axis, to_string(shape));
  table.add(ops::Concat(axis), what, parts, {.differentiable = element_count(shape) < 2000 ? parts.size() : 0});
  table.add(ops::Split(axis, sizes), what, {table.random.uniform(shape)},
            {.differentiable = element_count(shape) < 2000 ? 1U : 0U});
  table.add(ops::Slice(axis, joined - sizes.back(), sizes.back()), what, {table.random.uniform(shape)});
}

void add_concat_cases(Table& table) {
  add_concat(table, {3, 0}, 1, {5});
  add_concat(table, {3, 0}, 1, {5, 1, 18});
  add_concat(table, {2, 0, 7}, 1, {1, 6});
  add_concat(table, {2, 3, 0}, 2, {4, 9});
  add_concat(table, {2, 0, 3, 5}, 1, {3, 1, 17});
  add_concat(table, {2, 3, 0, 5}, 2, {2, 3});
  add_concat(table, {2, 3, 4, 0}, 3, {2, 3});
  add_concat(table, {5, 0, 13, 17}, 1, {16, 24});
}

// Without a tolerance. Any 256 neighbours hold every byte, and no two planes are alike.
void add_normalize(Table& table, const Shape& shape, const std::vector<ops::ChannelScale>& scales) {
  HostTensor x = HostTensor::zeros("bytes", {.shape = shape, .dtype = DType::u8});
  for (size_t i = 0; i < x.bytes.size(); ++i) x.bytes[i] = static_cast<std::byte>((i * 37) + (i / 256));
  table.add(ops::Normalize(scales), fmt::format("{} scales for {}", scales.size(), to_string(shape)), {x});
}

void add_normalize_cases(Table& table) {
  const std::vector<ops::ChannelScale> imagenet{{0.485F, 0.229F}, {0.456F, 0.224F}, {0.406F, 0.225F}};
  add_normalize(table, {1, 256}, {{0, 1}});
  add_normalize(table, {3, 1, 28, 28}, {{0.286F, 0.353F}});
  add_normalize(table, {5, 3, 48, 50}, imagenet);
  add_normalize(table, {2, 3, 4, 6}, {{0.5F, 0.3F}});
  add_normalize(table, {3, 3, 5, 7}, imagenet);
  add_normalize(table, {2, 4, 2, 8}, {{0, 1}, {0.1F, 1}, {0, 0.7F}, {-3, 9}});
  add_normalize(table, {7, 3}, imagenet);
}

}  // namespace

void add_image_cases(Table& table) {
  add_batch_norm_cases(table);
  add_average_pool_cases(table);
  add_concat_cases(table);
  add_normalize_cases(table);
}

}  // namespace lockstep::test
