#include <algorithm>
#include <array>

#include "backends/op_test/table.hpp"
#include "lockstep/core/text.hpp"
#include "lockstep/ops/add_changes.hpp"
#include "lockstep/ops/decide_descents.hpp"
#include "lockstep/ops/fixed_point.hpp"
#include "lockstep/ops/statistics.hpp"
#include "lockstep/ops/update.hpp"

namespace lockstep::test {
namespace {

using Segments = std::vector<ops::Segment>;

constexpr double double_tolerance = 1e-12;
// Exact, except that a back end may flush a denormal number to 0.
constexpr double denormal_tolerance = std::numeric_limits<float>::min();

Segments short_segments() { return {{0, 1}, {64, 64}, {128, 37}, {192, 131}, {384, 5}}; }
Segments long_segments() { return {{0, 3}, {64, 70001}, {70080, 259}}; }

void add_loss_sums_cases(Table& table) {
  RandomTensors& random = table.random;
  const HostTensor totals = record(ops::LossSums{.loss = 1e6, .targets = 7, .hits = 3, .count = 5, .nonfinite = 0});
  table.add(ops::AddToLossSums(), "one row", {random.uniform({1, 4}), totals}, {double_tolerance});
  table.add(ops::AddToLossSums(), "many rows", {random.uniform({1031, 4}), totals}, {double_tolerance});
  table.add(ops::AddToLossSums(), "NaN", {with(random.uniform({5, 4}), {{6, not_a_number}}), totals},
            {double_tolerance});

  table.add(ops::CheckFinite(), "the largest floats", {floats({3}, {3.4e38F, 3.4e38F, -3.4e38F}), totals});
  table.add(ops::CheckFinite(), "a flag stays", {random.uniform({5}), record(ops::LossSums{.nonfinite = 1})});
  const HostTensor values = random.uniform({70001});
  table.add(ops::CheckFinite(), "all finite", {values, totals});
  table.add(ops::CheckFinite(), "NaN first", {with(values, {{0, not_a_number}}), totals});
  table.add(ops::CheckFinite(), "∞ within", {with(values, {{40013, infinity}}), totals});
  table.add(ops::CheckFinite(), "−∞ last", {with(values, {{70000, -infinity}}), totals});
}

void add_statistics_cases(Table& table) {
  RandomTensors& random = table.random;
  const ops::SumSquares squares(short_segments());
  table.add(squares, "short tensors", {random.flat(short_segments())}, {1e-6});
  table.add(squares, "NaN and ∞", {with(random.flat(short_segments()), {{164, not_a_number}, {200, -infinity}})},
            {1e-6});
  table.add(ops::SumSquares(long_segments()), "a long tensor", {random.flat(long_segments())}, {1e-6});

  for (const Shape& shape : {Shape{1, 1}, {37, 10}, {3, 5, 67}, {3, 19, 5, 7}, {5, 32, 15, 17}}) {
    table.add(ops::UnitStatistics(-0.5F, 0.7F), to_string(shape), {random.uniform(shape)}, {1e-6});
  }
  table.add(ops::UnitStatistics(0, infinity), "values on the bounds", {random.ties({9, 21})}, {1e-6});
  table.add(ops::UnitStatistics(0, infinity), "NaN and ∞",
            {floats({3, 4}, {not_a_number, not_a_number, 1, infinity,  //
                             not_a_number, 2, 3, -infinity,            //
                             not_a_number, 1, not_a_number, 0})},
            {1e-6});
}

void add_fixed_point_cases(Table& table) {
  const auto add_both = [&](std::string_view what, const Segments& segments, const HostTensor& gradients,
                            const std::vector<double>& scales, const std::vector<ops::FixedPointRange>& ranges) {
    // Past 2⁵³, where a double cannot hold every integer.
    std::vector<int64_t> sums(gradients.type.elements());
    for (const auto& [offset, size] : segments) {
      for (int64_t i = offset; i < offset + size; ++i) sums[i] = ((i % 7) - 3) * ((int64_t{1} << (i % 58)) + i);
    }
    table.add(ops::AddFixedPoint(segments, 0x1p60), what,
              {gradients, doubles(scales), integers(sums), records(ranges)});
    table.add(ops::FromFixedPoint(segments), what, {integers(sums), doubles(scales), records(ranges), gradients},
              {denormal_tolerance});
  };
  const HostTensor gradients = table.random.flat(short_segments());
  const std::vector<ops::FixedPointRange> fresh(5);
  add_both("scales from coarse to too large", short_segments(), gradients, {0x1p-3, 0x1p4, 0x1p40, 0x1p59, 0x1p70},
           fresh);
  add_both("scales past float's range", short_segments(), table.random.flat(short_segments(), -1e-30F, 1e-30F),
           {0x1p140, 0x1p150, 0x1p200, 0x1p-200, 0x1p130}, fresh);
  add_both("NaN, ∞ and 0", short_segments(), with(gradients, {{0, 0}, {127, not_a_number}, {322, -infinity}}),
           std::vector(5, 0x1p40), {{}, {.nonfinite = 2}, {.too_large = 1, .nonzero = 3, .precise = 2}, {}, {}});
  add_both("ties and bounds", {{0, 6}, {64, 1}, {128, 1}},
           with(HostTensor::zeros("", {.shape = {129}}),
                {{0, 0.5F}, {1, 1.5F}, {2, 2.5F}, {3, -0.5F}, {4, -1.5F}, {5, -2.5F}, {64, -1}, {128, 1}}),
           {1, 0x1p60, ops::precise_magnitude}, {{}, {}, {}});
  add_both("a long tensor", long_segments(), table.random.flat(long_segments()), {0x1p40, 0x1p45, 0x1p50},
           {{}, {}, {}});
}

void add_decide_cases(Table& table) {
  const ops::StepControl control{.learning_rate = 0.1, .max_loss = 9, .max_grad_norm = 9, .skip_nonfinite = 1};
  const auto inputs = [&](double loss, double squares, StepOutcome before) {
    return std::vector{
        record(control),
        records<ops::LossSums>({{.loss = loss, .targets = 3, .count = 3}, {}, {.loss = 2, .targets = 2, .count = 1}}),
        doubles({squares, 4}), record(ops::StepState{.updates = 6, .outcome = static_cast<double>(before)})};
  };
  const ops::Decide decide({.clip_grad_norm = 1});
  using enum StepOutcome;
  table.add(decide, "not clipped", inputs(5, 2, applied), {double_tolerance});
  table.add(decide, "clipped", inputs(5, 200, applied), {double_tolerance});
  std::vector<HostTensor> clipped_once = inputs(5, 200, applied);
  clipped_once[0].values<ops::StepControl>()[0].clip_grad_norm = 0.25;
  table.add(decide, "clipped for one step", clipped_once, {double_tolerance});
  table.add(decide, "a NaN loss", inputs(not_a_number, 2, applied), {double_tolerance});
  table.add(decide, "an infinite norm", inputs(5, infinity, applied), {double_tolerance});
  table.add(decide, "over a limit", inputs(500, 2, applied), {double_tolerance});
  table.add(decide, "latched", inputs(5, 2, nonfinite), {double_tolerance});
  std::vector<HostTensor> few_targets = inputs(500, 2, applied);
  few_targets[0].values<ops::StepControl>()[0].ordinary_targets = 64;
  table.add(decide, "wider limits for few targets", few_targets, {double_tolerance});
  few_targets[1] = records<ops::LossSums>({{}, {}});
  table.add(decide, "no targets", few_targets, {double_tolerance});
  const ops::Decide with_statistic({.clip_grad_norm = 1, .statistics = 1});
  std::vector<HostTensor> bad_statistic = inputs(5, 200, applied);
  table.add(with_statistic, "a running statistic", bad_statistic, {double_tolerance});
  bad_statistic[2] = doubles({2, infinity});
  table.add(with_statistic, "an infinite statistic", bad_statistic, {double_tolerance});
  std::vector<HostTensor> with_ranges = inputs(5, 2, applied);
  with_ranges.push_back(records<ops::FixedPointRange>({{.nonzero = 1, .precise = 1}, {.nonzero = 1}}));
  table.add(decide, "a scale to change", with_ranges, {double_tolerance});
}

void add_descent_cases(Table& table) {
  const auto add = [&](std::string_view what, const ops::LossSums& second, StepOutcome before) {
    const ops::LossSums first{.loss = 5, .targets = 3, .count = 3};
    table.add(ops::DecideDescents(1, 2), what,
              {record(ops::StepControl{.learning_rate = 0.1, .max_loss = 9, .max_grad_norm = 9, .skip_nonfinite = 1}),
               records<ops::LossSums>({first, second, first, {}}), doubles({200, 4, 9, 1e6}),
               record(ops::StepState{.updates = 6, .outcome = static_cast<double>(before)}),
               records<ops::StepState>({{.updates = 6}, {.updates = 2}, {.updates = 5}}),
               records<ops::DescentControl>({{.loss = 0, .is_due = 1}, {.loss = 1}, {.loss = 1, .is_due = 1}}),
               doubles({0, 1, 2})},
              {double_tolerance});
  };
  add("one sits out", {.loss = -2, .targets = 2, .count = 2}, StepOutcome::applied);
  add("a loss without targets", {}, StepOutcome::applied);
  add("a NaN in the second loss", {.loss = not_a_number, .targets = 2, .count = 2}, StepOutcome::applied);
  add("latched", {.loss = 2, .targets = 2, .count = 2}, StepOutcome::nonfinite);
}

constexpr ops::StepState third_step{.updates = 3, .gradient_scale = 0.25, .learning_rate = 0.1, .averaged = 2};
constexpr ops::StepState skipped_step{.updates = 3, .outcome = static_cast<double>(StepOutcome::nonfinite)};

ops::UpdateScope scope_of(const Segments& segments, double weight_decay = 0) {
  ops::UpdateScope scope;
  for (const ops::Segment& segment : segments) scope.ranges.push_back({segment, segment.offset, weight_decay});
  return scope;
}

void add_update_cases(Table& table) {
  const auto add = [&](const auto& op, std::string_view what, const Segments& segments,
                       const ops::StepState& step = third_step) {
    std::vector inputs{record(step), record(ops::UpdateEffect{}), table.random.flat(segments, -4, 4),
                       table.random.flat(segments)};
    if (op.state_tensors > 0) inputs.push_back(table.random.flat(segments));
    if (op.state_tensors > 1) inputs.push_back(table.random.flat(segments, 0.01F, 1));
    table.add(op, what, inputs, {2e-6});
  };
  const Segments few = short_segments();
  const ops::AdamOptions adamw{.beta1 = 0.9, .beta2 = 0.95, .eps = 1e-8, .decoupled_weight_decay = true};
  add(ops::SgdUpdate(scope_of({{0, 1}}), {}), "one weight", {{0, 1}});
  add(ops::SgdUpdate(scope_of(few, 0.3), {}), "plain", few);
  add(ops::SgdUpdate(scope_of(few, 0.3), {.momentum = 0.9}), "momentum", few);
  add(ops::SgdUpdate(scope_of(few), {.momentum = 0.8, .nesterov = true}), "nesterov", few);
  add(ops::AdamUpdate(scope_of(few, 0.3), {.beta1 = 0.9, .beta2 = 0.999, .eps = 0.1}), "coupled decay", few);
  add(ops::AdamUpdate(scope_of(few, 0.3), adamw), "decoupled decay", few);
  add(ops::AdamUpdate(scope_of(long_segments(), 0.3), adamw), "a long tensor", long_segments());
  add(ops::AdamUpdate(scope_of(few), adamw), "a skipped step", few, skipped_step);
  add(ops::SgdUpdate(scope_of(few), {}), "a step too small to show", few,
      {.gradient_scale = 1, .learning_rate = 1e-20});

  const ops::UpdateScope group{
      .ranges = {{{128, 37}, 64, 0.3}, {{192, 131}, 192, 0}}, .lr_scale = 3, .leaves_changes = true};
  add(ops::SgdUpdate(group, {.momentum = 0.9}), "one group's shard", few);
  add(ops::AdamUpdate(group, adamw), "one group's shard", few);
  add(ops::ComputedUpdate(5001, false), "a long tensor", {{0, 5001}});
  add(ops::ComputedUpdate(37, true), "changes left", {{0, 37}});
  add(ops::ComputedUpdate(37, true), "a skipped step", {{0, 37}}, skipped_step);
  table.add(ops::StepScalars(), "a step", {record(third_step)});
}

void add_effect_cases(Table& table) {
  const auto add = [&](std::string_view what, const HostTensor& gradients, const HostTensor& weights,
                       const ops::UpdateEffect& before = {}) {
    table.add(ops::SgdUpdate(scope_of({{0, weights.type.elements()}}), {}), what,
              {record(third_step), record(before), gradients, weights}, {2e-6});
  };
  const HostTensor zeros = HostTensor::zeros("", {.shape = {70001}});
  const HostTensor weights = table.random.uniform({70001});
  add("only the last weight moves", with(zeros, {{70000, 8}}), weights);
  add("a weight overflows", with(zeros, {{40013, -3e38F}}), with(weights, {{40013, 3.4e38F}}));
  add("a NaN gradient", floats({2}, {1, not_a_number}), floats({2}, {1, 1}));
  add("an earlier update's flags stay", floats({1}, {0}), floats({1}, {1}), {.changed = 1, .nonfinite = 1});
}

void add_moving_average_cases(Table& table) {
  const HostTensor values = table.random.uniform({20001});
  const HostTensor average = table.random.uniform({20001});
  const HostTensor spoilt = with(average, {{5, not_a_number}});
  table.add(ops::MovingAverage(0.9), "a later step", {record(third_step), values, average}, {1e-6});
  table.add(ops::MovingAverage(0.9), "the first step", {record(ops::StepState{.averaged = 1}), values, spoilt});
  table.add(ops::MovingAverage(0), "a copy", {record(third_step), values, spoilt});
  table.add(ops::MovingAverage(0), "a skipped step", {record(skipped_step), spoilt, average});
}

void add_change_cases(Table& table) {
  for (const int64_t count : {1, 64, 70001}) {
    table.add(ops::AddChanges(), count_of(count, "weight"),
              {record(ops::StepState{}), table.random.uniform({count}), table.random.uniform({count})});
  }
  const ops::StepState skipped{.outcome = static_cast<double>(StepOutcome::nonfinite)};
  table.add(ops::AddChanges(), "a skipped step",
            {record(skipped), floats({2}, {1, not_a_number}), floats({2}, {3, 4})});
}

void add_running_statistics_cases(Table& table) {
  const Segments segments{{0, 1}, {64, 300}, {384, 37}, {448, 1}, {512, 5}};
  const ops::UpdateStatistics move({{segments[0], 0, 0},
                                    {segments[1], 0, 0.1},
                                    {segments[2], 0, 0.7},
                                    {segments[3], 448, 0},
                                    {segments[4], 448, 0.1}});
  const HostTensor sums = with(table.random.flat(segments, -9, 9), {{0, 12}, {448, 0}});
  const HostTensor values = with(table.random.flat(segments), {{0, 5}, {448, 2}});
  table.add(move, "one batch norm without samples", {record(ops::StepState{}), sums, values}, {1e-6});
  const ops::StepState skipped{.outcome = static_cast<double>(StepOutcome::over_limit)};
  table.add(move, "a skipped step", {record(skipped), sums, values});
}

void add_scatter_cases(Table& table) {
  HostTensor ids = HostTensor::zeros("", {.shape = {6}, .dtype = DType::i32});
  std::ranges::copy(std::array{8, 0, -1, 3, 9, -1}, ids.values<int32_t>().begin());
  for (const int64_t width : {1, 32, 67}) {
    table.add(ops::ScatterRows(), fmt::format("width {}", width),
              {table.random.uniform({6, width}), ids, table.random.uniform({9, width})});
  }
}

}  // namespace

void add_step_cases(Table& table) {
  add_loss_sums_cases(table);
  add_statistics_cases(table);
  add_fixed_point_cases(table);
  add_decide_cases(table);
  add_descent_cases(table);
  add_update_cases(table);
  add_effect_cases(table);
  add_moving_average_cases(table);
  add_change_cases(table);
  add_running_statistics_cases(table);
  add_scatter_cases(table);
}

}  // namespace lockstep::test
