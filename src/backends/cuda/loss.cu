#include "lockstep/ops/loss.hpp"

#include <cmath>

#include "backends/cuda/kernels.hpp"
#include "backends/cuda/quad.cuh"
#include "backends/cuda/stream.hpp"
#include "backends/cuda/team.cuh"

namespace lockstep::cuda {
namespace {

struct Rows {
  int64_t count;
  int64_t width;

  __device__ Range range(int64_t row) const { return {row * width, (row + 1) * width}; }
};

struct Largest {
  float logit;
  int32_t label;
};

struct FirstLargest {
  __device__ Largest operator()(const Largest& a, const Largest& b) const {
    return b.logit > a.logit || (b.logit == a.logit && b.label < a.label) ? b : a;
  }
};

// Over a row, with gap = largest − logit.
struct SoftmaxSums {
  float exponentials;  ///< Of −gap.
  float gaps;

  __device__ SoftmaxSums operator+(const SoftmaxSums& other) const {
    return {exponentials + other.exponentials, gaps + other.gaps};
  }
};

// A NaN is passed over here, and reaches the loss through the sum of exponentials.
template <typename Team>
__device__ Largest find_largest(const float* logits, const Range& row) {
  Largest largest{-INFINITY, INT32_MAX};
  for_each_value(logits, row, Team::member(), Team::threads, [&](int64_t index, float logit) {
    largest = FirstLargest()(largest, {logit, static_cast<int32_t>(index - row.begin)});
  });
  return Team::reduce(largest, FirstLargest());
}

template <typename Team>
__device__ SoftmaxSums sum_row(const float* logits, const Range& row, float largest) {
  SoftmaxSums sums{};
  for_each_value(logits, row, Team::member(), Team::threads, [&](int64_t /*index*/, float logit) {
    sums = sums + SoftmaxSums{std::exp(logit - largest), largest - logit};
  });
  return Team::reduce(sums, Sum());
}

// `gradients` may be null.
template <typename Team>
__global__ void cross_entropy(Rows rows, float smoothing, const float* logits, const int32_t* labels,
                              ops::LossTerm* terms, float* gradients) {
  const float spread = smoothing / static_cast<float>(rows.width);
  for (int64_t i = Team::index(); i < rows.count; i += Team::count()) {
    const Range row = rows.range(i);
    const int64_t labelled = row.begin + labels[i];
    const Largest largest = find_largest<Team>(logits, row);
    const SoftmaxSums sums = sum_row<Team>(logits, row, largest.logit);

    if (Team::member() == 0) {
      float loss = std::log(sums.exponentials) + ((1 - smoothing) * (largest.logit - logits[labelled]));
      // A class that a logit of −∞ rules out costs nothing unless it is a target.
      if (smoothing > 0) loss += spread * sums.gaps;
      terms[i] = {.loss = loss, .targets = 1, .hits = largest.label == labels[i] && !std::isnan(loss) ? 1.0F : 0.0F};
    }
    if (gradients == nullptr) continue;
    const float normaliser = 1 / sums.exponentials;
    for_each_quad(row, Team::member(), Team::threads, [&](const Quad& quad) {
      Lanes<float> values = quad.load(logits);
      for (int lane = 0; lane < quad_lanes; ++lane) {
        const float target = spread + (quad.first + lane == labelled ? 1 - smoothing : 0);
        values[lane] = (std::exp(values[lane] - largest.logit) * normaliser) - target;
      }
      quad.store(gradients, values);
    });
  }
}

template <typename Team>
__global__ void squared_error(Rows rows, const float* predictions, const float* targets, ops::LossTerm* terms,
                              float* gradients) {
  for (int64_t i = Team::index(); i < rows.count; i += Team::count()) {
    float loss = 0;
    for_each_quad(rows.range(i), Team::member(), Team::threads, [&](const Quad& quad) {
      Lanes<float> values = quad.load(predictions);
      const Lanes<float> wanted = quad.load(targets);
      for (int lane = 0; lane < quad_lanes; ++lane) {
        const float error = values[lane] - wanted[lane];
        loss += error * error;
        values[lane] = 2 * error;
      }
      if (gradients != nullptr) quad.store(gradients, values);
    });
    loss = Team::reduce(loss, Sum());
    if (Team::member() == 0) terms[i] = {.loss = loss, .targets = static_cast<float>(rows.width), .hits = 0};
  }
}

Rows rows_of(const KernelRequest& request) {
  const int64_t count = request.outputs[0].shape[0];
  return {.count = count, .width = request.inputs[0].elements() / count};
}

float* gradients_of(const KernelArguments& arguments) {
  return arguments.outputs.size() > 1 ? arguments.output(1) : nullptr;
}

}  // namespace

Kernel prepare_cross_entropy(const KernelRequest& request, Context& /*context*/) {
  const Rows rows = rows_of(request);
  const float smoothing = request.op_as<ops::CrossEntropy>().label_smoothing;
  return {.launch = [=](Stream& stream, const KernelArguments& arguments) {
    with_team(rows.count, rows.width, [&]<typename Team>(Team, int64_t blocks) {
      launch(cross_entropy<Team>, blocks, handle_of(stream), rows, smoothing, arguments.input(0),
             arguments.input<int32_t>(1), arguments.output<ops::LossTerm>(0), gradients_of(arguments));
    });
  }};
}

Kernel prepare_squared_error(const KernelRequest& request, Context& /*context*/) {
  const Rows rows = rows_of(request);
  return {.launch = [=](Stream& stream, const KernelArguments& arguments) {
    with_team(rows.count, rows.width, [&]<typename Team>(Team, int64_t blocks) {
      launch(squared_error<Team>, blocks, handle_of(stream), rows, arguments.input(0), arguments.input(1),
             arguments.output<ops::LossTerm>(0), gradients_of(arguments));
    });
  }};
}

}  // namespace lockstep::cuda
