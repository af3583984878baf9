#include <algorithm>
#include <limits>

#include "backends/op_test/expression.hpp"
#include "backends/op_test/table.hpp"
#include "lockstep/ops/elementwise.hpp"
#include "lockstep/ops/primitives.hpp"
#include "lockstep/ops/scatter.hpp"

namespace lockstep::test {
namespace {

using ops::ScalarOp;

constexpr double scalar_tolerance = 2e-6;
constexpr double reduction_tolerance = 2e-5;
constexpr int32_t least_int = std::numeric_limits<int32_t>::min();
constexpr int32_t most_int = std::numeric_limits<int32_t>::max();

HostTensor bools(RandomTensors& random, const Shape& shape) {
  HostTensor tensor = HostTensor::zeros("", {shape, DType::boolean});
  const HostTensor bits = random.classes(shape, 2);
  std::ranges::copy(bits.values<int32_t>(), tensor.values<uint8_t>().begin());
  return tensor;
}

// A row for one instruction on all the inputs.
void add_scalar_op(Table& table, std::string_view what, ScalarOp op, DType result,
                   const std::vector<HostTensor>& inputs, const Checks& checks = {}) {
  ops::ScalarProgram program{.outputs = {static_cast<uint8_t>(inputs.size())}};
  ops::Instruction function{.op = op, .dtype = result};
  Shape shape;
  for (size_t i = 0; i < inputs.size(); ++i) {
    function.operands.at(i) = static_cast<uint8_t>(i);
    program.instructions.push_back({ScalarOp::input, inputs[i].type.dtype, {function.operands.at(i)}});
    shape = ops::broadcast_shapes(shape, inputs[i].type.shape);
  }
  program.instructions.push_back(function);
  table.add(ops::Elementwise(program, shape), what, inputs, checks);
}

// No product of two is denormal, which the CPU takes for 0.
HostTensor special_floats(const Shape& shape) {
  return floats(shape, {0, -0.0F, 1, -1, 2, -3, 0.5, -2.5, 1e-15F, -1e-6F, 50, -50, 200, -200, infinity, -infinity,
                        not_a_number});
}

void add_unary_cases(Table& table) {
  struct Row {
    std::string name;
    ScalarOp op;
    float low;
    float high;
  };
  const std::vector<Row> rows{
      {"neg", ScalarOp::neg, -9, 9},      {"abs", ScalarOp::abs, -9, 9},     {"sign", ScalarOp::sign, -9, 9},
      {"floor", ScalarOp::floor, -9, 9},  {"exp", ScalarOp::exp, -87, 88},   {"expm1", ScalarOp::expm1, -20, 20},
      {"log", ScalarOp::log, 0, 100},     {"log1p", ScalarOp::log1p, -1, 3}, {"sqrt", ScalarOp::sqrt, 0, 100},
      {"rsqrt", ScalarOp::rsqrt, 0, 100}, {"tanh", ScalarOp::tanh, -12, 12}, {"sigmoid", ScalarOp::sigmoid, -20, 20},
      {"erf", ScalarOp::erf, -5, 5},      {"erfc", ScalarOp::erfc, -5, 9},   {"lgamma", ScalarOp::lgamma, -9, 99},
      {"sin", ScalarOp::sin, -1e5, 1e5},  {"cos", ScalarOp::cos, -1e5, 1e5}};
  RandomTensors& random = table.random;
  for (const auto& [name, op, low, high] : rows) {
    add_scalar_op(table, name, op, DType::f32, {random.uniform({3, 7}, 1.1F, 1.9F)}, {scalar_tolerance, 1});
    add_scalar_op(table, name + " over its range", op, DType::f32, {random.uniform({1031}, low, high)},
                  {scalar_tolerance});
    add_scalar_op(table, name + " of extremes and NaN", op, DType::f32, {special_floats({17})}, {scalar_tolerance});
  }
  add_scalar_op(table, "round_to_bf16", ScalarOp::round_to_bf16, DType::f32,
                {with(random.uniform({37}), {{0, not_a_number}, {1, 3.4e38F}, {2, 1 + 0x1p-8F}, {3, 1 + 0x3p-8F}})});
}

void add_binary_cases(Table& table) {
  const std::map<std::string, ScalarOp> functions{{"pow", ScalarOp::pow},
                                                  {"atan2", ScalarOp::atan2},
                                                  {"fmod", ScalarOp::fmod},
                                                  {"add", ScalarOp::add},
                                                  {"sub", ScalarOp::sub},
                                                  {"mul", ScalarOp::mul},
                                                  {"div", ScalarOp::div},
                                                  {"minimum", ScalarOp::minimum},
                                                  {"maximum", ScalarOp::maximum},
                                                  {"equal", ScalarOp::equal},
                                                  {"not_equal", ScalarOp::not_equal},
                                                  {"less", ScalarOp::less},
                                                  {"less_equal", ScalarOp::less_equal}};
  // Some are not exact as floats.
  const std::vector<int32_t> whole{0, 1, -1, 2, 7, -7, 16'777'216, 16'777'217, most_int, least_int};
  RandomTensors& random = table.random;
  for (const auto& [name, op] : functions) {
    const bool compares = op >= ScalarOp::equal;
    const auto result = [&](DType operands) { return compares ? DType::boolean : operands; };
    const double tolerance = op <= ScalarOp::atan2 ? 5 * scalar_tolerance : 0;
    add_scalar_op(table, name + ", broadcast", op, result(DType::f32),
                  {random.uniform({2, 1, 5}, 1, 2), floats({3, 1}, {0.5, 2.5, -1})}, {tolerance, compares ? 0U : 2U});
    add_scalar_op(table, name + " of all pairs of extremes", op, result(DType::f32),
                  {special_floats({17, 1}), special_floats({17})}, {tolerance});
    if (op < ScalarOp::add) continue;
    add_scalar_op(table, name + " of integers", op, result(DType::i32), {labels({10, 1}, whole), labels({10}, whole)});
    if (op < ScalarOp::minimum) continue;
    add_scalar_op(table, name + " of bools", op, DType::boolean, {bools(random, {37}), bools(random, {37})});
  }
  add_scalar_op(table, "bitwise_and", ScalarOp::bitwise_and, DType::i32, {labels({10, 1}, whole), labels({10}, whole)});
  add_scalar_op(table, "where", ScalarOp::where, DType::f32,
                {bools(random, {5, 7}), random.uniform({5, 7}), random.uniform({7})}, {.differentiable = 3});
  add_scalar_op(table, "where, past a NaN", ScalarOp::where, DType::f32,
                {bools(random, {3, 17}), special_floats({17}), floats({}, {not_a_number})});
  add_scalar_op(table, "where, of integers", ScalarOp::where, DType::i32,
                {bools(random, {7, 10}), labels({10}, whole), random.classes({7, 1}, 9)});

  HostTensor bytes = HostTensor::zeros("", {{3}, DType::u8});
  bytes.bytes = {std::byte{0}, std::byte{7}, std::byte{255}};
  for (const HostTensor& x : {special_floats({17}), labels({10}, whole), bools(random, {37}), bytes}) {
    for (const DType to : {DType::f32, DType::i32, DType::boolean}) {
      add_scalar_op(table, fmt::format("{} as {}", name_of(x.type.dtype), name_of(to)), ScalarOp::cast, to, {x});
    }
  }
}

void add_broadcast_cases(Table& table) {
  const std::vector<std::pair<Shape, Shape>> shapes{{{}, {}},
                                                    {{37}, {}},
                                                    {{5, 67}, {67}},
                                                    {{5, 3, 8}, {5, 1, 8}},
                                                    {{5, 8}, {5, 1}},
                                                    {{5, 1}, {5, 67}},
                                                    {{300, 3}, {300, 1}},
                                                    {{2, 19, 3, 5}, {2, 19, 3, 5}},
                                                    {{2, 19, 3, 5}, {19, 1, 1}},
                                                    {{2, 19, 3, 5}, {2, 19, 1, 1}},
                                                    {{2, 1, 3, 5}, {2, 19, 3, 5}},
                                                    {{1, 4, 3, 5}, {2, 4, 3, 5}},
                                                    {{2, 4, 3, 5}, {3, 2, 4, 3, 5}},
                                                    {{2, 1, 2, 1, 2, 1, 2, 1}, {3, 1, 3, 1, 3, 1, 3}},
                                                    {{7, 10007}, {10007}}};
  for (const auto& [a, b] : shapes) {
    add_scalar_op(table, to_string(a) + " − " + to_string(b), ScalarOp::sub, DType::f32,
                  {table.random.uniform(a), table.random.uniform(b)});
  }
  const ops::ScalarProgram copy{.instructions = {{ScalarOp::input}}, .outputs = {0}};
  table.add(ops::Elementwise(copy, {2, 3, 4, 5}), "expand", {table.random.uniform({3, 1, 5})}, {.differentiable = 1});
  const ops::ScalarProgram fill{.instructions = {{.immediate = -1.5},
                                                 {.dtype = DType::i32, .immediate = most_int},
                                                 {.dtype = DType::boolean, .immediate = 1}},
                                .outputs = {0, 1, 2, 0}};
  table.add(ops::Elementwise(fill, {3, 37}), "no input, and one result twice", {});
}

// Each value but the last is still to be read when the sum starts.
void add_largest_program(Table& table) {
  using Program = ops::ScalarProgram;
  Program program;
  std::vector<HostTensor> inputs;
  for (uint8_t i = 0; i < Program::max_inputs; ++i) {
    inputs.push_back(table.random.uniform(i % 3 == 2 ? Shape{67} : Shape{9, 67}));
    program.instructions.push_back({ScalarOp::input, DType::f32, {i}});
  }
  for (uint8_t i = 0; i < Program::max_inputs; ++i) {
    program.instructions.push_back({ScalarOp::mul, DType::f32, {i, static_cast<uint8_t>(7 - i / 2)}});
  }
  for (uint8_t i = 0; program.instructions.size() < Program::max_instructions; ++i) {
    program.instructions.push_back({ScalarOp::sub, DType::f32, {i, static_cast<uint8_t>(15 + i)}});
  }
  program.outputs = {31, 8, 0, 20};
  table.add(ops::Elementwise(program, {9, 67}), "at every limit", inputs);
}

// `compile` fuses these, forward and backward.
void add_expression_cases(Table& table) {
  RandomTensors& random = table.random;
  const Expression gated([](Tensors x) { return x[0] * ops::sigmoid(x[0]) * x[1]; });
  table.add(gated, "SwiGLU", {random.uniform({2, 5, 3, 7}), random.uniform({2, 5, 3, 7})}, {scalar_tolerance, 2});
  const Expression norm([](Tensors x) { return x[0] * rsqrt(mean(x[0] * x[0], {-1}, true) + 1e-5) * x[1]; });
  table.add(norm, "RMS norm", {random.uniform({3, 2, 19}), random.uniform({19})}, {reduction_tolerance, 2});
  const Expression masked([](Tensors x) {
    const ops::Tensor picked = squeeze(gather(log_softmax(x[0], 1), 1, unsqueeze(x[1], 1)), 1);
    return std::vector{where(x[1] >= 0, -picked, 0), x[1] >= 0, argmax(x[0], 1)};
  });
  table.add(masked, "a masked loss", {random.spaced({4, 5}), labels({4}, {4, -100, 0, 2})}, {reduction_tolerance, 1});
}

void add_reduce_cases(Table& table) {
  struct Row {
    Shape shape;
    size_t axis;
    size_t count = 1;
  };
  const std::vector<Row> rows{{{1}, 0},           {{5, 7}, 1},           {{5, 7}, 0},       {{3, 5, 37}, 1},
                              {{2, 19, 3, 5}, 1}, {{2, 19, 3, 5}, 2, 2}, {{2, 3, 4}, 0, 3}, {{3, 1031}, 1},
                              {{1031, 3}, 0},     {{4099, 3}, 1},        {{70001}, 0},      {{67, 1031}, 0}};
  RandomTensors& random = table.random;
  for (const auto& [shape, axis, count] : rows) {
    const std::string what = fmt::format("{} from axis {}", to_string(shape), axis);
    const size_t is_small = element_count(shape) < 100 ? 1 : 0;
    // Whole numbers have one sum in any order.
    table.add(ops::Reduce(ops::ReduceOp::sum, axis, count), "the sum of " + what,
              {is_small != 0 ? random.uniform(shape) : random.ties(shape)}, {reduction_tolerance, is_small});
    table.add(ops::Reduce(ops::ReduceOp::max, axis, count), "the maximum of " + what,
              {is_small != 0 ? random.spaced(shape) : random.uniform(shape, -9, -1)}, {0, is_small});
    for (const ops::ReduceOp op : {ops::ReduceOp::sum, ops::ReduceOp::max}) {
      table.add(ops::Reduce(op, axis, count),
                fmt::format("{} of integers {}", op == ops::ReduceOp::sum ? "the sum" : "the maximum", what),
                {random.classes(shape, most_int)});
    }
    if (count > 1) continue;
    for (const bool log : {false, true}) {
      table.add(ops::Softmax(axis, log), (log ? "the log, of " : "") + what, {random.uniform(shape, -4, 4)},
                {reduction_tolerance, is_small});
    }
  }
  HostTensor special = with(random.uniform({5, 37}), {{3, not_a_number}, {73, infinity}, {80, -infinity}});
  std::ranges::fill(special.values<float>().last(37), -infinity);
  for (const size_t axis : {0, 1}) {
    const std::string what = fmt::format("NaN and ∞ along axis {}", axis);
    table.add(ops::Reduce(ops::ReduceOp::sum, axis), "the sum of " + what, {special}, {reduction_tolerance});
    table.add(ops::Reduce(ops::ReduceOp::max, axis), "the maximum of " + what, {special});
    table.add(ops::Softmax(axis), what, {special}, {reduction_tolerance});
    table.add(ops::Softmax(axis, true), "the log, of " + what, {special}, {reduction_tolerance});
    table.add(ops::Softmax(axis, true), fmt::format("a large offset along axis {}", axis),
              {random.uniform({9, 21}, 1e4, 1e4 + 3)}, {reduction_tolerance});
  }
}

void add_ordered_cases(Table& table) {
  const std::vector<std::pair<Shape, size_t>> rows{{{1}, 0},      {{5, 7}, 1},   {{2, 9, 3}, 1}, {{3, 1031}, 1},
                                                   {{301, 3}, 0}, {{70, 37}, 1}, {{2, 4099}, 1}};
  RandomTensors& random = table.random;
  for (const auto& [shape, axis] : rows) {
    const size_t is_small = element_count(shape) < 100 ? 1 : 0;
    for (const bool reverse : {false, true}) {
      const std::string what = fmt::format("{} along axis {}{}", to_string(shape), axis, reverse ? ", reversed" : "");
      table.add(ops::Cumsum(axis, reverse), what, {random.uniform(shape, 0, 1)}, {reduction_tolerance, is_small});
      table.add(ops::Cumsum(axis, reverse), "integers " + what, {random.classes(shape, most_int)});
      const int64_t count = reverse ? divide_up<int64_t>(shape[axis], 9) : shape[axis];
      table.add(ops::Argsort(axis, count, reverse), "ties in " + what, {random.ties(shape)});
    }
  }
  for (const bool descending : {false, true}) {
    const std::string order = descending ? ", descending" : "";
    table.add(ops::Argsort(0, 17, descending), "extremes and NaNs" + order,
              {with(special_floats({17}), {{4, -not_a_number}})});
    table.add(ops::Argsort(0, 6, descending), "integers" + order,
              {labels({6}, {most_int, 16'777'217, -1, least_int, 16'777'216, 0})});
  }
}

void add_matmul_cases(Table& table) {
  struct Row {
    Shape batch;
    int64_t m;
    int64_t n;
    int64_t k;
  };
  const std::vector<Row> rows{{{}, 1, 1, 1}, {{2, 3}, 3, 5, 4}, {{5}, 17, 33, 19}, {{}, 67, 70, 131}};
  for (const Row& row : rows) {
    const auto factor = [&](bool transposed, int64_t height, int64_t width) {
      Shape shape = row.batch;
      shape.push_back(transposed ? width : height);
      shape.push_back(transposed ? height : width);
      return table.random.uniform(shape);
    };
    for (const bool a : {false, true}) {
      for (const bool b : {false, true}) {
        table.add(ops::Matmul(a, b),
                  fmt::format("{} of {}×{}{} by {}×{}{}", to_string(row.batch), row.m, row.k, a ? "ᵀ" : "", row.k,
                              row.n, b ? "ᵀ" : ""),
                  {factor(a, row.m, row.k), factor(b, row.k, row.n)}, {reduction_tolerance, row.m < 9 ? 2U : 0U});
      }
    }
  }
}

void add_movement_cases(Table& table) {
  RandomTensors& random = table.random;
  const auto add_for_each_dtype = [&](const auto& op, const std::string& what, const Shape& shape) {
    table.add(op, what, {random.uniform(shape)}, {.differentiable = 1});
    table.add(op, what + ", of integers", {random.classes(shape, most_int)});
    table.add(op, what + ", of bools", {bools(random, shape)});
  };
  add_for_each_dtype(ops::Permute({1, 0}), "a transpose", {37, 19});
  add_for_each_dtype(ops::Permute({0, 2, 1, 3}), "heads", {2, 5, 3, 4});
  add_for_each_dtype(ops::Permute({3, 0, 2, 1}), "no axis in place", {2, 5, 3, 4});
  add_for_each_dtype(ops::Permute({3, 2, 0, 1}), "a transpose between other axes", {2, 9, 3, 11});
  add_for_each_dtype(ops::Slice(1, 8, 16), "aligned runs", {3, 32});
  add_for_each_dtype(ops::Pad(1, 4, 32), "aligned runs", {3, 16});
  table.add(ops::Permute({0, 1}), "none", {random.uniform({3, 5})});
  table.add(ops::Permute({7, 5, 3, 1, 6, 4, 2, 0}), "eight axes", {random.uniform({2, 3, 2, 2, 3, 2, 2, 2})});
  table.add(ops::Permute({0, 2, 1}), "many elements", {random.uniform({3, 131, 179})});
  for (const size_t axis : {0, 1, 3}) {
    const std::string along = fmt::format(" along axis {}", axis);
    add_for_each_dtype(ops::Slice(axis, 1, 3), "a run" + along, {5, 6, 2, 7});
    add_for_each_dtype(ops::Slice(axis, 1, 2, 3), "a step" + along, {5, 6, 2, 7});
    add_for_each_dtype(ops::Pad(axis, 2, 9), "a run" + along, {3, 5, 2, 4});
    add_for_each_dtype(ops::Pad(axis, 1, 14, 3), "a step" + along, {3, 5, 2, 4});
  }
  table.add(ops::Slice(1, 3, 10001), "many elements", {random.uniform({7, 10007})});
  table.add(ops::Pad(1, 3, 10011), "many elements", {random.uniform({7, 10007})});
  for (const HostTensor& value : {special_floats({17}), random.classes({3, 1031}, 99), bools(random, {3})}) {
    table.add(ops::Constant(value.type, value.bytes), to_string(value.type), {});
  }
}

void add_indexing_cases(Table& table) {
  RandomTensors& random = table.random;
  const auto add_both = [&](const std::string& what, const Shape& whole, size_t axis, const HostTensor& index,
                            size_t differentiable) {
    Shape picked = whole;
    picked[axis] = index.type.shape[axis];
    table.add(ops::Gather(axis), what, {random.uniform(whole), index}, {0, differentiable});
    table.add(ops::ScatterAdd(axis, whole[axis]), what, {random.uniform(picked), index},
              {reduction_tolerance, differentiable});
  };
  add_both("rows", {5, 37}, 0, random.classes({9, 1}, 5), 1);
  add_both("columns", {7, 5}, 1, random.classes({1, 11}, 5), 1);
  add_both("one in each row", {9, 7}, 1, random.classes({9, 1}, 7), 1);
  add_both("each element's own", {2, 5, 3, 4}, 1, random.classes({2, 7, 3, 4}, 5), 1);
  add_both("the same for each sample", {2, 5, 3, 4}, 1, random.classes({1, 7, 3, 4}, 5), 1);
  add_both("each sample's own rows", {3, 5, 19}, 1, random.classes({3, 7, 1}, 5), 1);
  add_both("many to few", {3}, 0, random.classes({301}, 3), 0);
  add_both("many to few, each element's own", {2, 3, 5}, 1, random.classes({2, 301, 5}, 4), 0);
  add_both("many to few, the same for each sample", {2, 3, 5}, 1, random.classes({1, 301, 5}, 4), 0);
  add_both("many to few, each sample's own rows", {2, 3, 132}, 1, random.classes({2, 301, 1}, 4), 0);
  add_both("many elements", {1031, 67}, 0, random.classes({1049, 1}, 1031), 0);
  const HostTensor stray = labels({1, 7}, {2, -1, 5, most_int, least_int, -100, 0});
  add_both("indices out of range", {3, 5}, 1, stray, 0);
  table.add(ops::Gather(1), "integers, out of range", {random.classes({3, 5}, most_int), stray});
  table.add(ops::Gather(1), "bools, out of range", {bools(random, {3, 5}), stray});
  // No place is written twice, since what is overwritten gets a gradient too.
  table.add(ops::Scatter(1), "two in each row",
            {random.uniform({2, 5}), random.uniform({2, 2}), labels({2, 2}, {4, 0, 1, 3})}, {0, 2});
  table.add(ops::Scatter(0), "rows, the last of which wins",
            {random.uniform({5, 7}), random.uniform({9, 7}), random.classes({9, 1}, 5)});
}

}  // namespace

void add_primitive_cases(Table& table) {
  add_unary_cases(table);
  add_binary_cases(table);
  add_broadcast_cases(table);
  add_largest_program(table);
  add_expression_cases(table);
  add_reduce_cases(table);
  add_ordered_cases(table);
  add_matmul_cases(table);
  add_movement_cases(table);
  add_indexing_cases(table);
}

}  // namespace lockstep::test
