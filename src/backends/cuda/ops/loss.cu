#include "lockstep/ops/loss.hpp"

#include <cmath>

#include "backends/cuda/call.hpp"
#include "backends/cuda/common/quad.cuh"
#include "backends/cuda/common/team.cuh"
#include "backends/cuda/kernels.hpp"

namespace lockstep::cuda {
namespace {

struct ElementLoss {
  float loss;
  float gradient;
  bool hit;
};

struct SquaredError {
  __device__ static ElementLoss of(float prediction, float target) {
    const float error = prediction - target;
    return {.loss = error * error, .gradient = 2 * error, .hit = false};
  }
};

struct BinaryCrossEntropy {
  __device__ static ElementLoss of(float logit, float target) {
    return {.loss = (logit < 0 ? 0 : logit) - (logit * target) + std::log1p(std::exp(-std::fabs(logit))),
            .gradient = (1 / (1 + std::exp(-logit))) - target,
            .hit = target > 0.5F ? logit > 0 : logit <= 0};
  }
};

// Here too, `gradients` may be null.
template <typename Team, typename Loss>
__global__ void sum_elements(Rows rows, const float* predictions, const float* targets, ops::LossTerm* terms,
                             float* gradients) {
  for (int64_t i = Team::index(); i < rows.count; i += Team::count()) {
    const Range row = rows.range(i);
    Pair<float> sums{};
    for (int64_t index = row.begin + Team::member(); index < row.end; index += Team::threads) {
      const ElementLoss element = Loss::of(predictions[index], targets[index]);
      sums = sums + Pair<float>{element.loss, element.hit ? 1.0F : 0.0F};
      if (gradients != nullptr) gradients[index] = element.gradient;
    }
    sums = Team::reduce(sums, Sum());
    const auto count = static_cast<float>(rows.width);
    if (Team::member() == 0) terms[i] = {.loss = sums.first, .targets = count, .hits = sums.second, .count = count};
  }
}

__global__ void rank_edges(Rows rows, const float* scores, ops::LossTerm* terms, float* gradients) {
  for (int64_t i = Warp::index(); i < rows.count; i += Warp::count()) {
    const Range row = rows.range(i);
    Pair<float> sums{};
    for (int64_t index = row.begin + Warp::member(); index < row.end; index += Warp::threads) {
      const ElementLoss element = BinaryCrossEntropy::of(scores[index], index == row.begin ? 1 : 0);
      // The true node counts itself too, which makes the count its rank.
      sums = sums + Pair<float>{element.loss, scores[index] < scores[row.begin] ? 0.0F : 1.0F};
      if (gradients != nullptr) gradients[index] = element.gradient;
    }
    sums = Warp::reduce(sums, Sum());
    if (Warp::member() == 0) terms[i] = {.loss = sums.first, .targets = 1, .hits = 1 / sums.second, .count = 1};
  }
}

Rows terms_of(const KernelRequest& request) {
  const int64_t count = request.outputs[0].shape[0];
  return {.count = count, .width = request.inputs[0].elements() / count};
}

template <typename Loss>
Kernel elementwise_loss(const KernelRequest& request) {
  return with_launch({}, [rows = terms_of(request)](const Call& call) {
    with_team(rows.count, rows.width, [&]<typename Team>(Team, int64_t blocks) {
      launch(sum_elements<Team, Loss>, blocks, call.stream, rows, call.input(0), call.input(1),
             call.output<ops::LossTerm>(0), call.output(1));
    });
  });
}

}  // namespace

Kernel prepare_squared_error(const KernelRequest& request, Context& /*context*/) {
  return elementwise_loss<SquaredError>(request);
}

Kernel prepare_bce_with_logits(const KernelRequest& request, Context& /*context*/) {
  return elementwise_loss<BinaryCrossEntropy>(request);
}

Kernel prepare_negative_sampling(const KernelRequest& request, Context& /*context*/) {
  return with_launch({}, [rows = terms_of(request)](const Call& call) {
    launch(rank_edges, blocks_for(rows.count * Warp::threads), call.stream, rows, call.input(0),
           call.output<ops::LossTerm>(0), call.output(1));
  });
}

}  // namespace lockstep::cuda
