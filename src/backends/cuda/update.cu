#include "lockstep/ops/update.hpp"

#include <cmath>

#include "backends/cuda/kernels.hpp"
#include "backends/cuda/quad.cuh"
#include "backends/cuda/stream.hpp"
#include "backends/cuda/team.cuh"
#include "lockstep/core/step_report.hpp"

namespace lockstep::cuda {
namespace {

// Each optimizer works out its factors in double precision, once a thread, and then steps elements in single.

class Sgd {
 public:
  __device__ Sgd(const ops::UpdateRule& rule, const ops::StepState& state)
      : rate_(state.learning_rate), decay_(rule.weight_decay), momentum_(rule.momentum), nesterov_(rule.nesterov) {}

  __device__ float step(float weight, float gradient, float& velocity, float& /*second_moment*/) const {
    gradient += decay_ * weight;
    velocity = (momentum_ * velocity) + gradient;
    return weight - (rate_ * (nesterov_ ? gradient + (momentum_ * velocity) : velocity));
  }

 private:
  float rate_;
  float decay_;
  float momentum_;
  bool nesterov_;
};

class Adam {
 public:
  __device__ Adam(const ops::UpdateRule& rule, const ops::StepState& state)
      : decay_(rule.optimizer == ops::Optimizer::adam ? rule.weight_decay : 0),
        shrink_(rule.optimizer == ops::Optimizer::adamw ? 1 - (state.learning_rate * rule.weight_decay) : 1),
        first_(rule.beta1),
        second_(rule.beta2),
        rate_(state.learning_rate / state.first_correction),
        second_scale_(1 / std::sqrt(state.second_correction)),
        eps_(rule.eps) {}

  __device__ float step(float weight, float gradient, float& first_moment, float& second_moment) const {
    gradient += decay_ * weight;
    first_moment = (first_.kept * first_moment) + (first_.taken * gradient);
    second_moment = (second_.kept * second_moment) + (second_.taken * gradient * gradient);
    return (weight * shrink_) - (rate_ * first_moment / ((std::sqrt(second_moment) * second_scale_) + eps_));
  }

 private:
  struct Average {
    __device__ explicit Average(double beta) : kept(beta), taken(1 - beta) {}
    float kept;
    float taken;
  };

  float decay_;
  float shrink_;
  Average first_;
  Average second_;
  float rate_;
  float second_scale_;
  float eps_;
};

struct FlatBuffers {
  int64_t count;
  const float* gradients;
  float* weights;
  float* first_moments;  ///< Null if the optimizer keeps none, and likewise the second.
  float* second_moments;
};

constexpr unsigned changed_flag = 1;
constexpr unsigned nonfinite_flag = 2;

template <typename Optimizer>
__device__ unsigned update_quad(const Optimizer& optimizer, float gradient_scale, const FlatBuffers& flat,
                                const Quad& quad) {
  const Lanes<float> gradients = quad.load(flat.gradients);
  Lanes<float> weights = quad.load(flat.weights);
  Lanes<float> first = flat.first_moments != nullptr ? quad.load(flat.first_moments) : Lanes<float>{};
  Lanes<float> second = flat.second_moments != nullptr ? quad.load(flat.second_moments) : Lanes<float>{};
  unsigned flags = 0;
  for (int lane = 0; lane < quad_lanes; ++lane) {
    const float weight = optimizer.step(weights[lane], gradients[lane] * gradient_scale, first[lane], second[lane]);
    if (quad.has(lane) && weight != weights[lane]) flags |= changed_flag;
    if (quad.has(lane) && !std::isfinite(weight)) flags |= nonfinite_flag;
    weights[lane] = weight;
  }
  quad.store(flat.weights, weights);
  if (flat.first_moments != nullptr) quad.store(flat.first_moments, first);
  if (flat.second_moments != nullptr) quad.store(flat.second_moments, second);
  return flags;
}

template <typename Optimizer>
__global__ void update(ops::UpdateRule rule, const ops::StepState* state, FlatBuffers flat, ops::UpdateEffect* effect) {
  if (state->outcome != static_cast<double>(StepOutcome::applied)) return;
  const Optimizer optimizer(rule, *state);
  const auto gradient_scale = static_cast<float>(state->gradient_scale);
  unsigned flags = 0;
  for_each_quad(flat.count, [&](const Quad& quad) { flags |= update_quad(optimizer, gradient_scale, flat, quad); });

  flags = Block::reduce(flags, [](unsigned a, unsigned b) { return a | b; });
  if (Block::member() > 0) return;
  // Blocks that race here all store the same value.
  if ((flags & changed_flag) != 0) effect->changed = 1;
  if ((flags & nonfinite_flag) != 0) effect->nonfinite = 1;
}

}  // namespace

Kernel prepare_update(const KernelRequest& request, Context& /*context*/) {
  const ops::UpdateRule rule = request.op_as<ops::Update>().rule;
  const int64_t count = request.inputs[1].elements();
  return {.launch = [=](Stream& stream, const KernelArguments& arguments) {
    const FlatBuffers flat{.count = count,
                           .gradients = arguments.input(1),
                           .weights = arguments.output(1),
                           .first_moments = rule.moments() > 0 ? arguments.output(2) : nullptr,
                           .second_moments = rule.moments() > 1 ? arguments.output(3) : nullptr};
    stream.zero(arguments.outputs[0], sizeof(ops::UpdateEffect));
    launch(rule.optimizer == ops::Optimizer::sgd ? &update<Sgd> : &update<Adam>, blocks_for_quads(count),
           handle_of(stream), rule, arguments.input<ops::StepState>(0), flat, arguments.output<ops::UpdateEffect>(0));
  }};
}

}  // namespace lockstep::cuda
