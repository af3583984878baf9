// The other back ends are compared with the reference, so it is held to values worked out on paper.

#include <algorithm>
#include <cmath>
#include <numbers>

#include "backends/op_test/table.hpp"
#include "lockstep/backends/reference/backend.hpp"
#include "lockstep/ops/conv2d.hpp"
#include "lockstep/ops/decide.hpp"
#include "lockstep/ops/dropout.hpp"
#include "lockstep/ops/fixed_point.hpp"
#include "lockstep/ops/linear.hpp"
#include "lockstep/ops/loss.hpp"
#include "lockstep/ops/pointwise.hpp"
#include "lockstep/ops/pool2d.hpp"
#include "lockstep/ops/statistics.hpp"
#include "lockstep/ops/update.hpp"
#include "support/catch.hpp"

namespace lockstep::test {
namespace {

template <typename ConcreteOp>
std::vector<HostTensor> compute(const ConcreteOp& op, const std::vector<HostTensor>& inputs) {
  return outputs_of(*reference::make_backend(), make_case(op, "", inputs));
}

template <typename T = float>
void check_values(const HostTensor& tensor, const std::vector<double>& expected) {
  const std::span<const T> values = tensor.values<T>();
  REQUIRE(values.size() == expected.size());
  for (size_t i = 0; i < values.size(); ++i) {
    CAPTURE(i);
    CHECK(values[i] == Approx(expected[i]).epsilon(1e-6));
  }
}

}  // namespace

TEST_CASE("the reference's gradients agree with finite differences, and its results do not depend on layouts") {
  const std::unique_ptr<Backend> backend = reference::make_backend();
  for (const OpCase& op_case : op_cases()) {
    const std::vector<std::string> faults = faults_of(*backend, op_case);
    CAPTURE(faults);
    CHECK(faults.empty());
  }
}

TEST_CASE("the reference multiplies by the transposed weight, and accumulates in double precision") {
  check_values(compute(ops::Linear(), {floats({1, 2}, {1, 2}), floats({2, 2}, {3, 4, 5, 6}), floats({2}, {10, 20})})[0],
               {21, 37});
  check_values(compute(ops::Linear(), {floats({1, 3}, {1e9F, 1, -1e9F}), floats({1, 3}, {1, 1, 1})})[0], {1});
}

TEST_CASE("the reference's convolution is a cross-correlation with strides, padding, dilation and groups") {
  const HostTensor x = floats({1, 1, 3, 3}, {1, 2, 3, 4, 5, 6, 7, 8, 9});
  const HostTensor weight = floats({1, 1, 2, 2}, {1000, 100, 10, 1});
  const auto slide = [&](const ops::Window& window) {
    return compute(ops::Conv2d({.window = window}), {x, weight})[0];
  };
  check_values(slide({.size = {2, 2}}), {1245, 2356, 4578, 5689});
  check_values(slide({.size = {2, 2}, .stride = {2, 2}, .padding = {1, 1}}), {1, 23, 407, 5689});
  check_values(slide({.size = {2, 2}, .dilation = {2, 1}}), {1278, 2389});
  check_values(
      compute(ops::Conv2d({.groups = 2}),
              {floats({1, 4, 1, 1}, {1, 2, 3, 4}), floats({2, 2, 1, 1}, {10, 1, 100, 1}), floats({2}, {0.5, 0.25})})[0],
      {12.5, 304.25});
}

TEST_CASE("the reference's pooling gives a tie's gradient to the first, and passes over padding") {
  const HostTensor x = floats({1, 1, 2, 3}, {-5, -1, -1, -1, -1, -7});
  check_values(compute(ops::MaxPool2dGradient({.size = {2, 2}}), {floats({1, 1, 1, 2}, {1, 10}), x})[0],
               {0, 11, 0, 0, 0, 0});
  check_values(compute(ops::MaxPool2d({.size = {2, 2}, .stride = {2, 2}, .padding = {1, 1}}), {x})[0],
               {-5, -1, -1, -1});
  const HostTensor with_nan = floats({1, 1, 1, 3}, {1, not_a_number, 2});
  CHECK(std::isnan(compute(ops::MaxPool2d({.size = {1, 3}}), {with_nan})[0].values<float>()[0]));
}

TEST_CASE("the reference's activations have their tabulated values, and pass a NaN on") {
  using enum ops::PointwiseFunction;
  const std::map<ops::PointwiseFunction, std::vector<double>> at_minus_1_and_2{{relu, {0, 2}},
                                                                               {gelu, {-0.15865525, 1.95449974}},
                                                                               {gelu_tanh, {-0.15880801, 1.95459769}},
                                                                               {tanh, {-0.76159416, 0.96402758}},
                                                                               {sigmoid, {0.26894142, 0.88079708}}};
  for (const auto& [function, expected] : at_minus_1_and_2) {
    check_values(compute(ops::Pointwise(function), {floats({2}, {-1, 2})})[0], expected);
    CHECK(std::isnan(compute(ops::Pointwise(function), {floats({1}, {not_a_number})})[0].values<float>()[0]));
  }
}

TEST_CASE("the reference's dropout drops at its rate, scales the rest, and keys a mask by sample and layer") {
  constexpr int64_t width = 20000;
  const HostTensor ones = floats({3, width}, std::vector(3 * width, 1.0F));
  const HostTensor y = compute(ops::Dropout(0.2, 1), {ones, integers({5, 6, 5})})[0];
  const auto sample = [&](int64_t index) { return y.values<float>().subspan(index * width, width); };
  const int64_t dropped = std::ranges::count(sample(0), 0.0F);
  CHECK(std::abs(dropped - 4000) < 4 * std::sqrt(width * 0.2 * 0.8));
  CHECK(std::ranges::count(sample(0), 1.25F) == width - dropped);
  CHECK(std::ranges::equal(sample(0), sample(2)));
  CHECK_FALSE(std::ranges::equal(sample(0), sample(1)));
  CHECK_FALSE(compute(ops::Dropout(0.2, 2), {ones, integers({5, 6, 5})})[0] == y);
}

TEST_CASE("the reference's losses count targets and hits") {
  using std::numbers::ln2;
  // The probabilities are 1/4, 1/2, 1/4 and then a tie of thirds, which only the first class can hit.
  const HostTensor logits = floats({3, 3}, {0, std::numbers::ln2_v<float>, 0, 7, 7, 7, 7, 7, 7});
  const HostTensor targets = labels({3}, {1, 0, 2});
  const double ln3 = std::log(3);
  check_values(compute(ops::CrossEntropy({}, false), {logits, targets})[0], {ln2, 1, 1, 1, ln3, 1, 1, 1, ln3, 1, 0, 1});
  check_values(compute(ops::CrossEntropy({.label_smoothing = 0.3F}, false), {logits, targets})[0],
               {1.2 * ln2, 1, 1, 1, ln3, 1, 1, 1, ln3, 1, 0, 1});
  check_values(compute(ops::CrossEntropy({.class_weights = {5, 2, 3}, .ignore_index = 0}, false), {logits, targets})[0],
               {2 * ln2, 2, 1, 1, 0, 0, 0, 0, 3 * ln3, 3, 0, 1});
  check_values(compute(ops::SquaredError(false), {floats({1, 2}, {1, 5}), floats({1, 2}, {3, 2})})[0], {13, 2, 0, 2});
}

TEST_CASE("the reference's statistics sum, flag and summarise") {
  const HostTensor totals = record(ops::LossSums{.loss = 1, .targets = 2, .hits = 3, .count = 4});
  check_values<double>(compute(ops::AddToLossSums(), {floats({2, 4}, {1, 2, 3, 4, 10, 20, 30, 40}), totals})[0],
                       {12, 24, 36, 48, 0});
  check_values<double>(compute(ops::CheckFinite(), {floats({2}, {1, 3e38F}), totals})[0], {1, 2, 3, 4, 0});
  check_values<double>(compute(ops::CheckFinite(), {floats({2}, {1, infinity}), totals})[0], {1, 2, 3, 4, 1});
  const HostTensor flat = with(HostTensor::zeros("", {.shape = {65}}), {{0, 3}, {1, -4}, {64, 2}});
  check_values<double>(compute(ops::SumSquares({{0, 2}, {64, 1}}), {flat})[0], {25, 4});
  const HostTensor image = floats({2, 2, 1, 2}, {0, 1, -3, -2, 2, not_a_number, 0.5, 1.5});
  check_values(compute(ops::UnitStatistics(0, 2), {image})[0], {0, 2, 0.25, -3, 1.5, 0.5});
}

TEST_CASE("the reference's fixed point rounds ties to even, and sets aside what does not fit") {
  const auto add = [](const std::vector<float>& gradients, double scale) {
    return compute(ops::AddFixedPoint({{0, 3}}, 0x1p40), {floats({3}, gradients), doubles({scale}),
                                                          integers({10, 10, 10}), records<ops::FixedPointRange>({{}})});
  };
  const auto check = [](const std::vector<HostTensor>& outputs, const std::vector<int64_t>& sums,
                        const ops::FixedPointRange& range) {
    CHECK(outputs[0] == integers(sums));
    CHECK(outputs[1] == records<ops::FixedPointRange>({range}));
  };
  check(add({0.125, 0.375, -0.625}, 4), {10, 12, 8}, {.nonzero = 1});
  check(add({0, 0, 0}, 4), {10, 10, 10}, {});
  check(add({0, -1, 0}, 0x1p28), {10, 10 - (1 << 28), 10}, {.nonzero = 1, .precise = 1});
  check(add({1, -2, 1}, 0x1p40), {10, 10, 10}, {.too_large = 1, .nonzero = 1, .precise = 1});
  check(add({1, infinity, 1}, 4), {10, 10, 10}, {.nonfinite = 1});

  const auto convert = [](const ops::FixedPointRange& range) {
    return compute(ops::FromFixedPoint({{0, 2}}),
                   {integers({3, -10}), doubles({4}), records<ops::FixedPointRange>({range}), floats({2}, {9, 9})})[0];
  };
  check_values(convert({}), {0.75, -2.5});
  const HostTensor poisoned = convert({.nonfinite = 1});
  CHECK(std::isnan(poisoned.values<float>()[1]));
}

TEST_CASE("the decision divides by the global count, clips, and latches") {
  const auto decide = [](double loss, StepOutcome before) {
    return compute(
        ops::Decide({.clip_grad_norm = 1}),
        {record(ops::StepControl{.learning_rate = 0.1, .max_loss = 5, .max_grad_norm = 9, .skip_nonfinite = 1}),
         records<ops::LossSums>({{.loss = loss, .targets = 4, .count = 2}, {.loss = 1, .targets = 1, .count = 1}}),
         doubles({36, 64}), record(ops::StepState{.updates = 1, .outcome = static_cast<double>(before)})})[0];
  };
  // The norm is 10 / 5 = 2, so the summed gradient is halved and then divided by 5.
  check_values<double>(decide(14, StepOutcome::applied), {2, 0, 3, 2, 0.1, 0.1, 1});

  const auto check_skipped = [&](double loss, StepOutcome before, StepOutcome expected) {
    const ops::StepState state = decide(loss, before).values<ops::StepState>()[0];
    CHECK(state.outcome == static_cast<double>(expected));
    CHECK(state.updates == 1);
  };
  check_skipped(not_a_number, StepOutcome::applied, StepOutcome::nonfinite);
  check_skipped(25, StepOutcome::applied, StepOutcome::over_limit);
  check_skipped(14, StepOutcome::nonfinite, StepOutcome::latched);
}

TEST_CASE("the decision widens its limits for few targets, and applies no step that has none") {
  const auto decide = [](double loss, double count) {
    const ops::StepControl control{.max_loss = 5, .max_grad_norm = 9, .skip_nonfinite = 1, .ordinary_targets = 8};
    const std::vector<HostTensor> state =
        compute(ops::Decide({}),
                {record(control), records<ops::LossSums>({{.loss = loss * count, .targets = count, .count = count}}),
                 doubles({0}), record(ops::StepState{})});
    return static_cast<StepOutcome>(state[0].values<ops::StepState>()[0].outcome);
  };
  CHECK(decide(19, 2) == StepOutcome::applied);
  CHECK(decide(21, 2) == StepOutcome::over_limit);
  CHECK(decide(4.9, 16) == StepOutcome::applied);
  CHECK(decide(0, 0) == StepOutcome::no_targets);
}

TEST_CASE("the lower of the run's clip and the step's own holds") {
  // The gradient's norm is 10.
  const auto scale = [](double of_run, double of_step) {
    const ops::StepControl control{.max_loss = 99, .max_grad_norm = 99, .clip_grad_norm = of_step};
    const std::vector<HostTensor> state = compute(
        ops::Decide({.clip_grad_norm = of_run}), {record(control), records<ops::LossSums>({{.targets = 1, .count = 1}}),
                                                  doubles({100}), record(ops::StepState{})});
    return state[0].values<ops::StepState>()[0].gradient_scale;
  };
  CHECK(scale(0, 0) == 1);
  CHECK(scale(0, 2) == Approx(0.2));
  CHECK(scale(5, 2) == Approx(0.2));
  CHECK(scale(1, 2) == Approx(0.1));
}

TEST_CASE("the reference's optimizers follow PyTorch's formulas") {
  // The mean gradient is 2, the rate 0.1, the weight 10, and the state 4 and 28.
  const auto update = [](const auto& op, StepOutcome outcome = StepOutcome::applied) {
    const ops::StepState step{
        .updates = 1, .outcome = static_cast<double>(outcome), .gradient_scale = 0.25, .learning_rate = 0.05};
    std::vector inputs{record(step),     record(ops::UpdateEffect{}),
                       floats({1}, {8}), floats({1}, {10}),
                       floats({1}, {4}), floats({1}, {28})};
    inputs.resize(4 + op.state_tensors);
    return compute(op, inputs);
  };
  const auto decaying = [](double weight_decay) {
    return ops::UpdateScope{.ranges = {{.elements = {0, 1}, .weight_decay = weight_decay}}, .lr_scale = 2};
  };
  const auto check = [](const std::vector<HostTensor>& outputs, double changed, const std::vector<double>& expected) {
    check_values<double>(outputs[0], {changed, 0});
    for (size_t i = 0; i < expected.size(); ++i) check_values(outputs.at(2 + i), {expected[i]});
  };
  check(update(ops::SgdUpdate(decaying(0.1), {})), 1, {9.7});
  check(update(ops::SgdUpdate(decaying(0), {.momentum = 0.5})), 1, {9.6, 4});
  check(update(ops::SgdUpdate(decaying(0.1), {.momentum = 0.5, .nesterov = true})), 1, {9.45, 5});
  const ops::AdamOptions adamw{.beta1 = 0.5, .beta2 = 0.75, .eps = 0, .decoupled_weight_decay = true};
  check(update(ops::AdamUpdate(decaying(0.1), adamw)), 1, {9.9 - (0.6 / std::sqrt(88)), 3, 22});
  check(update(ops::AdamUpdate(decaying(0.8), {.beta1 = 0.5, .beta2 = 0.75, .eps = 4})), 1,
        {10 - (1.4 / (std::sqrt(184) + 4)), 7, 46});
  check(update(ops::ComputedUpdate(1, false)), 1, {14});
  check(update(ops::SgdUpdate(decaying(0), {.momentum = 0.5}), StepOutcome::latched), 0, {10, 4});
}

}  // namespace lockstep::test
