#include "lockstep/ops/loss.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "backends/cpu/threads.hpp"
#include "lockstep/device/kernel.hpp"

// clang-format off
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/ops/loss.cpp"
#include <hwy/foreach_target.h>
#include "backends/cpu/simd/rows-inl.hpp"
// clang-format on

HWY_BEFORE_NAMESPACE();
namespace lockstep::cpu::HWY_NAMESPACE {
namespace {

// A row of a loss. The gradient may be null, or the predictions' own memory.
struct LossRow {
  const float* predictions;
  float* gradient;
  int64_t count;
};

// Calls `term_of(row, its index, arguments)` for each row of the first output.
template <typename TermOf>
Kernel loss_kernel(const KernelRequest& request, TermOf term_of) {
  const int64_t rows = request.outputs[0].shape[0];
  const int64_t width = request.inputs[0].elements() / rows;
  const bool with_gradient = request.outputs.size() > 1;
  return {.may_overwrite_input = with_gradient,
          .overwriting_output = 1,
          .launch = [=](Stream&, const KernelArguments& arguments) {
            parallel_for_each(rows, width, [&](int64_t index) {
              const LossRow row{.predictions = arguments.input(0) + (index * width),
                                .gradient = with_gradient ? arguments.output(1) + (index * width) : nullptr,
                                .count = width};
              arguments.output<ops::LossTerm>(0)[index] = term_of(row, index, arguments);
            });
          }};
}

bool is_first_largest(const float* logits, int64_t label, float largest) {
  return logits[label] == largest && largest_value(logits, label) < largest;
}

// `all_weights` is the sum of the classes' weights.
ops::LossTerm cross_entropy(const ops::CrossEntropyOptions& op, float all_weights, LossRow row, int64_t label) {
  if (label == op.ignore_index) {
    if (row.gradient != nullptr) std::fill_n(row.gradient, row.count, 0.0F);
    return {};
  }
  const float* logits = row.predictions;
  const float* weights = op.class_weights.empty() ? nullptr : op.class_weights.data();
  const auto weights_at = [=](int64_t i, auto reach) {
    return weights == nullptr ? splat(1) : reach.load(weights + i);
  };
  const float label_weight = weights == nullptr ? 1 : weights[label];
  // The target is `on_label` at the label, plus `share` times the weight at each class.
  const float on_label = (1 - op.label_smoothing) * label_weight;
  const float share = op.label_smoothing / static_cast<float>(row.count);
  const float all_targets = on_label + (share * all_weights);

  // The logits are read before the gradient takes their place.
  const float largest = largest_value(logits, row.count);
  const bool first_largest = is_first_largest(logits, label, largest);
  float loss = on_label * (largest - logits[label]);
  // Without smoothing, a class that a logit of −∞ rules out costs nothing.
  if (share > 0) {
    Vector gaps = zeros();
    for_each_vector(row.count, [&](int64_t i, auto reach) {
      gaps = hn::MulAdd(reach.or_else(splat(largest) - reach.load(logits + i), 0), weights_at(i, reach), gaps);
    });
    loss += share * sum_of(gaps);
  }
  const float partition = exponentiate(logits, row.count, largest, row.gradient);
  loss += all_targets * std::log(partition);

  if (row.gradient != nullptr) {
    const Vector scale = splat(all_targets / partition);
    for_each_vector(row.count, [=](int64_t i, auto reach) {
      reach.store((reach.load(row.gradient + i) * scale) - (splat(share) * weights_at(i, reach)), row.gradient + i);
    });
    row.gradient[label] -= on_label;
  }
  return {.loss = loss, .targets = label_weight, .hits = first_largest && !std::isnan(loss) ? 1.0F : 0.0F, .count = 1};
}

ops::LossTerm squared_error(LossRow row, const float* target) {
  Vector squares = zeros();
  for_each_vector(row.count, [&](int64_t i, auto reach) {
    const Vector error = reach.load(row.predictions + i) - reach.load(target + i);
    squares = hn::MulAdd(error, error, squares);
    if (row.gradient != nullptr) reach.store(error + error, row.gradient + i);
  });
  const auto count = static_cast<float>(row.count);
  return {.loss = sum_of(squares), .targets = count, .hits = 0, .count = count};
}

template <typename TargetsAt>
ops::LossTerm binary_cross_entropy(LossRow row, TargetsAt targets_at) {
  Vector losses = zeros();
  Vector hits = zeros();
  for_each_vector(row.count, [&](int64_t i, auto reach) {
    const Vector logit = reach.load(row.predictions + i);
    const Vector target = targets_at(i, reach);
    const Vector log_term = hn::Log1p(Floats(), exp_of_negative(hn::Neg(hn::Abs(logit))));
    // The product carries a NaN.
    losses += reach.or_else(hn::NegMulAdd(logit, target, hn::Max(logit, zeros())) + log_term, 0);
    const Vector hit = hn::IfThenElse(target > splat(0.5F), hn::IfThenElseZero(logit > zeros(), splat(1)),
                                      hn::IfThenElseZero(logit <= zeros(), splat(1)));
    hits += reach.or_else(hit, 0);
    if (row.gradient != nullptr) reach.store(sigmoid_of(logit) - target, row.gradient + i);
  });
  const auto count = static_cast<float>(row.count);
  return {.loss = sum_of(losses), .targets = count, .hits = sum_of(hits), .count = count};
}

ops::LossTerm negative_sampling(LossRow row) {
  const float* scores = row.predictions;
  const int64_t behind = std::count_if(scores + 1, scores + row.count, [&](float score) { return score < scores[0]; });
  const auto first_is_true = [](int64_t i, auto /*reach*/) {
    return hn::IfThenElseZero(hn::FirstN(Floats(), i == 0 ? 1 : 0), splat(1));
  };
  return {.loss = binary_cross_entropy(row, first_is_true).loss,
          .targets = 1,
          .hits = 1 / static_cast<float>(row.count - behind),
          .count = 1};
}

}  // namespace

Kernel prepare_cross_entropy(const KernelRequest& request) {
  const ops::CrossEntropyOptions& op = request.op_as<ops::CrossEntropy>().options;
  const Layout layout = request.op_as<ops::CrossEntropy>().layout();
  const int64_t rows = request.inputs[1].elements();
  const int64_t classes = request.inputs[0].elements() / rows;
  const auto all_weights = static_cast<float>(
      op.class_weights.empty() ? classes : std::accumulate(op.class_weights.begin(), op.class_weights.end(), 0.0));
  Kernel kernel = loss_kernel(request, [=](LossRow row, int64_t index, const KernelArguments& arguments) {
    return cross_entropy(op, all_weights, row, arguments.input<int32_t>(1)[index]);
  });
  kernel.input_layouts = {layout};
  kernel.output_layouts = {Layout::row_major, layout};
  kernel.launch = [=, ignored = op.ignore_index, launch = std::move(kernel.launch)](Stream& stream,
                                                                                    const KernelArguments& arguments) {
    const std::span labels(arguments.input<int32_t>(1), rows);
    expect(
        std::ranges::all_of(labels, [&](int32_t label) { return label == ignored || (label >= 0 && label < classes); }),
        "the model has a score for each label");
    launch(stream, arguments);
  };
  return kernel;
}

Kernel prepare_squared_error(const KernelRequest& request) {
  return loss_kernel(request, [](LossRow row, int64_t index, const KernelArguments& arguments) {
    return squared_error(row, arguments.input(1) + (index * row.count));
  });
}

Kernel prepare_bce_with_logits(const KernelRequest& request) {
  return loss_kernel(request, [](LossRow row, int64_t index, const KernelArguments& arguments) {
    const float* targets = arguments.input(1) + (index * row.count);
    return binary_cross_entropy(row, [=](int64_t i, auto reach) { return reach.load(targets + i); });
  });
}

Kernel prepare_negative_sampling(const KernelRequest& request) {
  return loss_kernel(request, [](LossRow row, int64_t, const KernelArguments&) { return negative_sampling(row); });
}

}  // namespace lockstep::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace lockstep::cpu {
LOCKSTEP_DISPATCH(prepare_cross_entropy, KernelRequest)
LOCKSTEP_DISPATCH(prepare_squared_error, KernelRequest)
LOCKSTEP_DISPATCH(prepare_bce_with_logits, KernelRequest)
LOCKSTEP_DISPATCH(prepare_negative_sampling, KernelRequest)
}  // namespace lockstep::cpu
#endif
