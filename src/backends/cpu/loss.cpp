#include "lockstep/ops/loss.hpp"

#include <algorithm>
#include <cmath>

#include "backends/cpu/kernels.hpp"
#include "backends/cpu/threads.hpp"

// clang-format off
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/loss.cpp"
#include <hwy/foreach_target.h>
#include "backends/cpu/functions-inl.hpp"
// clang-format on

HWY_BEFORE_NAMESPACE();
namespace lockstep::cpu::HWY_NAMESPACE {
namespace {

float largest_logit(const float* logits, int64_t classes) {
  Vector largest = splat(-infinity);
  for_each_vector(classes, [&](int64_t i, auto reach) {
    largest = hn::Max(largest, reach.or_else(reach.load(logits + i), -infinity));
  });
  return hn::GetLane(hn::MaxOfLanes(Floats(), largest));
}

// `gradient` may be null.
ops::LossTerm cross_entropy(const float* logits, int64_t classes, int64_t label, float smoothing, float* gradient) {
  const float largest = largest_logit(logits, classes);
  Vector shifted_sums = zeros();
  Vector exponential_sums = zeros();
  for_each_vector(classes, [&](int64_t i, auto reach) {
    const Vector shifted = reach.load(logits + i) - splat(largest);
    const Vector exponentials = exp_of_negative(reach.or_else(shifted, -infinity));
    shifted_sums += reach.or_else(shifted, 0);
    exponential_sums += exponentials;
    if (gradient != nullptr) reach.store(exponentials, gradient + i);
  });
  const float partition = sum_of(exponential_sums);
  const float share = smoothing / static_cast<float>(classes);

  if (gradient != nullptr) {
    for_each_vector(classes, [=](int64_t i, auto reach) {
      reach.store((reach.load(gradient + i) * splat(1 / partition)) - splat(share), gradient + i);
    });
    gradient[label] -= 1 - smoothing;
  }
  float loss = std::log(partition) - ((1 - smoothing) * (logits[label] - largest));
  // Without smoothing, a class that a logit of −∞ rules out costs nothing.
  if (smoothing > 0) loss -= share * sum_of(shifted_sums);
  const bool hit = !std::isnan(loss) && std::find(logits, logits + label + 1, largest) == logits + label;
  return {.loss = loss, .targets = 1, .hits = hit ? 1.0F : 0.0F};
}

ops::LossTerm squared_error(const float* prediction, const float* target, int64_t count, float* gradient) {
  Vector squares = zeros();
  for_each_vector(count, [&](int64_t i, auto reach) {
    const Vector error = reach.load(prediction + i) - reach.load(target + i);
    squares = hn::MulAdd(error, error, squares);
    if (gradient != nullptr) reach.store(error + error, gradient + i);
  });
  return {.loss = sum_of(squares), .targets = static_cast<float>(count), .hits = 0};
}

float* gradient_row(const KernelArguments& arguments, int64_t offset) {
  return arguments.outputs.size() > 1 ? arguments.output(1) + offset : nullptr;
}

}  // namespace

Kernel prepare_cross_entropy(const KernelRequest& request) {
  const float smoothing = request.op_as<ops::CrossEntropy>().label_smoothing;
  const int64_t rows = request.inputs[1].elements();
  const int64_t classes = request.inputs[0].shape.back();
  return {.launch = [=](Stream&, const KernelArguments& arguments) {
    const std::span labels(arguments.input<int32_t>(1), rows);
    expect(std::ranges::all_of(labels, [&](int32_t label) { return label >= 0 && label < classes; }),
           "the model has a score for each label");
    parallel_for_each(rows, classes, [&](int64_t row) {
      arguments.output<ops::LossTerm>(0)[row] =
          cross_entropy(arguments.input(0) + (row * classes), classes, labels[row], smoothing,
                        gradient_row(arguments, row * classes));
    });
  }};
}

Kernel prepare_squared_error(const KernelRequest& request) {
  const int64_t rows = request.inputs[0].shape[0];
  const int64_t width = request.inputs[0].elements() / rows;
  return {.launch = [=](Stream&, const KernelArguments& arguments) {
    parallel_for_each(rows, width, [&](int64_t row) {
      const int64_t offset = row * width;
      arguments.output<ops::LossTerm>(0)[row] = squared_error(arguments.input(0) + offset, arguments.input(1) + offset,
                                                              width, gradient_row(arguments, offset));
    });
  }};
}

}  // namespace lockstep::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace lockstep::cpu {
LOCKSTEP_DISPATCH(prepare_cross_entropy, KernelRequest)
LOCKSTEP_DISPATCH(prepare_squared_error, KernelRequest)
}  // namespace lockstep::cpu
#endif
