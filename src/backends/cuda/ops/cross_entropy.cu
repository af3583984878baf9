// Two passes over each row. The first finds its largest logit and its sum of exponentials together, by rescaling the
// sum whenever the largest grows. The second writes the gradient.

#include <cfloat>
#include <cmath>
#include <numeric>

#include "backends/cuda/call.hpp"
#include "backends/cuda/common/functions.cuh"
#include "backends/cuda/common/runs.cuh"
#include "backends/cuda/common/team.cuh"
#include "backends/cuda/kernels.hpp"
#include "backends/cuda/memory.hpp"
#include "lockstep/ops/loss.hpp"

namespace lockstep::cuda {
namespace {

// Of some of a row's logits. A NaN is never the largest, and reaches the loss through the sum.
struct Softmax {
  float largest = -INFINITY;
  int32_t column = INT32_MAX;  ///< The first that has it.
  float sum = 0;               ///< Of exp(logit − shift).

  /// Finite, so that a logit of −∞ adds nothing to the sum even before any other is seen.
  __device__ float shift() const { return std::fmax(largest, -FLT_MAX); }
  __device__ float sum_at(float new_shift) const { return sum * quick_exp(shift() - new_shift); }

  template <int Count>
  __device__ void take(const Floats<Count>& logits, int32_t first_column) {
    float top = logits[0];
    for (int lane = 1; lane < Count; ++lane) top = std::fmax(top, logits[lane]);
    if (top > largest) {
      sum = sum_at(top);
      largest = top;
      for (int lane = Count - 1; lane >= 0; --lane) column = logits[lane] == top ? first_column + lane : column;
    }
    for (int lane = 0; lane < Count; ++lane) sum += quick_exp(logits[lane] - shift());
  }
};

// What a team exchanges. It has no initialisers, since it lies in shared memory.
struct LargestLogit {
  float logit;
  int32_t column;
};

struct FirstLargest {
  __device__ LargestLogit operator()(const LargestLogit& a, const LargestLogit& b) const {
    return b.logit > a.logit || (b.logit == a.logit && b.column < a.column) ? b : a;
  }
};

template <typename Team>
__device__ Softmax softmax_of(Values logits, const Range& row) {
  Softmax mine;
  for_each_run(row, Team::member(), Team::threads,
               [&](const auto& run) { mine.take(run.load(logits), static_cast<int32_t>(run.first - row.begin)); });
  const LargestLogit largest = Team::reduce(LargestLogit{mine.largest, mine.column}, FirstLargest());
  Softmax all{.largest = largest.logit, .column = largest.column};
  all.sum = Team::reduce(mine.sum_at(all.shift()), Sum());
  return all;
}

// A row's target gives each class `spread` times its weight, and its label 1 − smoothing times that label's.
struct Targets {
  float smoothing;
  float spread;
  float total_weight;
  const float* weights;  ///< Null if all are 1.
  int32_t ignore_index;

  __device__ float weight(int32_t label) const { return weights != nullptr ? weights[label] : 1; }
};

// `gradients` may be null, or the logits' own memory. A thread has one load on its way, so six blocks must fit on
// a multiprocessor to keep memory busy.
template <typename Team, bool Smooths>
__global__ void __launch_bounds__(block_threads, 6)
    cross_entropy(Rows rows, Targets targets, Values logits, const int32_t* labels, ops::LossTerm* terms,
                  Results gradients) {
  for (int64_t i = Team::index(); i < rows.count; i += Team::count()) {
    const Range row = rows.range(i);
    const int32_t label = labels[i];
    // The whole team takes this branch or none of it does, so no reduction misses a member.
    if (label == targets.ignore_index) {
      if (gradients) {
        for_each_run(row, Team::member(), Team::threads,
                     [&]<int Count>(const Run<Count>& run) { run.store(gradients, Floats<Count>{}); });
      }
      if (Team::member() == 0) terms[i] = {};
      continue;
    }
    // Before the reductions, after which another member may overwrite it.
    const float labelled = logits[row.begin + label];
    const Softmax softmax = softmax_of<Team>(logits, row);
    const float on_label = (1 - targets.smoothing) * targets.weight(label);
    const float mass = on_label + (targets.spread * targets.total_weight);
    const float normaliser = mass / softmax.sum;

    float gaps = 0;  // The weighted sum of largest − logit.
    if (Smooths || gradients) {
      for_each_run(row, Team::member(), Team::threads, [&]<int Count>(const Run<Count>& run) {
        const auto first_column = static_cast<int32_t>(run.first - row.begin);
        Floats<Count> values = run.load(logits);
        for (int lane = 0; lane < Count; ++lane) {
          const float gap = softmax.largest - values[lane];
          float target = lane == label - first_column ? on_label : 0;
          if constexpr (Smooths) {
            gaps += targets.weight(first_column + lane) * gap;
            target += targets.spread * targets.weight(first_column + lane);
          }
          values[lane] = (quick_exp(-gap) * normaliser) - target;
        }
        if (gradients) run.store(gradients, values);
      });
    }

    float loss = (mass * std::log(softmax.sum)) + (on_label * (softmax.largest - labelled));
    // Without smoothing, a class that a logit of −∞ rules out costs nothing.
    if constexpr (Smooths) loss += targets.spread * Team::reduce(gaps, Sum());
    const bool hit = softmax.column == label && !std::isnan(loss);
    if (Team::member() == 0) {
      terms[i] = {.loss = loss, .targets = targets.weight(label), .hits = hit ? 1.0F : 0.0F, .count = 1};
    }
  }
}

}  // namespace

Kernel prepare_cross_entropy(const KernelRequest& request, Context& /*context*/) {
  const auto& op = request.op_as<ops::CrossEntropy>();
  const ops::CrossEntropyOptions& options = op.options;
  const int64_t labels = request.inputs[1].elements();
  const Rows rows{.count = labels, .width = request.inputs[0].elements() / labels};
  const auto classes = static_cast<float>(rows.width);
  const Uploaded weights(options.class_weights);
  const auto total_weight =
      static_cast<float>(std::accumulate(options.class_weights.begin(), options.class_weights.end(), 0.0));
  const Targets targets{.smoothing = options.label_smoothing,
                        .spread = options.label_smoothing / classes,
                        .total_weight = options.class_weights.empty() ? classes : total_weight,
                        .weights = weights.table().rows,
                        .ignore_index = options.ignore_index};
  // A language model's logits are its largest tensor by far, so they are neither widened nor kept beside their
  // gradient.
  const Precision precision = request.input_precisions[0];
  Kernel kernel{.input_layouts = {op.layout()}, .input_precisions = {precision}};
  if (op.with_gradient) {
    kernel.output_layouts = {Layout::row_major, op.layout()};
    kernel.output_precisions = {Precision::fp32, precision};
    kernel.may_overwrite_input = true;
    kernel.overwriting_output = 1;
  }
  return with_launch(std::move(kernel), [rows, targets, weights](const Call& call) {
    with_team(rows.count, rows.width, [&]<typename Team>(Team, int64_t blocks) {
      launch(targets.smoothing > 0 ? cross_entropy<Team, true> : cross_entropy<Team, false>, blocks, call.stream, rows,
             targets, call.values(0), call.input<int32_t>(1), call.output<ops::LossTerm>(0), call.results(1));
    });
  });
}

}  // namespace lockstep::cuda
