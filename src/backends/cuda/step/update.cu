#include "lockstep/ops/update.hpp"

#include <cmath>

#include "backends/cuda/call.hpp"
#include "backends/cuda/common/quad.cuh"
#include "backends/cuda/common/team.cuh"
#include "backends/cuda/kernels.hpp"
#include "backends/cuda/memory.hpp"
#include "lockstep/core/step_report.hpp"

namespace lockstep::cuda {
namespace {

// Each optimizer works out its factors in double precision, once a thread, and then gives elements' changes in single.
// `decay` is weight_decay times the weight.

class Sgd {
 public:
  __device__ Sgd(const ops::UpdateRule& rule, const ops::StepState& state)
      : rate_(state.learning_rate), momentum_(rule.momentum), nesterov_(rule.nesterov) {}

  __device__ float change(float decay, float gradient, float& velocity, float& /*second_moment*/) const {
    gradient += decay;
    velocity = (momentum_ * velocity) + gradient;
    return -rate_ * (nesterov_ ? gradient + (momentum_ * velocity) : velocity);
  }

 private:
  float rate_;
  float momentum_;
  bool nesterov_;
};

class Adam {
 public:
  __device__ Adam(const ops::UpdateRule& rule, const ops::StepState& state)
      : decoupled_(rule.optimizer == ops::Optimizer::adamw),
        decay_rate_(state.learning_rate),
        first_(rule.beta1),
        second_(rule.beta2),
        rate_(state.learning_rate / state.first_correction),
        second_scale_(1 / std::sqrt(state.second_correction)),
        eps_(rule.eps) {}

  __device__ float change(float decay, float gradient, float& first_moment, float& second_moment) const {
    if (!decoupled_) gradient += decay;
    first_moment = (first_.kept * first_moment) + (first_.taken * gradient);
    second_moment = (second_.kept * second_moment) + (second_.taken * gradient * gradient);
    const float step = rate_ * first_moment / ((std::sqrt(second_moment) * second_scale_) + eps_);
    return -(decoupled_ ? step + (decay_rate_ * decay) : step);
  }

 private:
  struct Average {
    __device__ explicit Average(double beta) : kept(beta), taken(1 - beta) {}
    float kept;
    float taken;
  };

  bool decoupled_;
  float decay_rate_;
  Average first_;
  Average second_;
  float rate_;
  float second_scale_;
  float eps_;
};

struct FlatBuffers {
  const float* gradients;
  float* weights;
  float* first_moments;  ///< Null if the optimizer keeps none, and likewise the second.
  float* second_moments;
  float* changes;  ///< Null unless they are wanted.
};

constexpr unsigned changed_flag = 1;
constexpr unsigned nonfinite_flag = 2;

template <typename Optimizer>
__device__ unsigned update_quad(const Optimizer& optimizer, float gradient_scale, float weight_decay,
                                const FlatBuffers& flat, const Quad& quad) {
  Lanes<float> changes;
  const Lanes<float> gradients = quad.load(flat.gradients);
  Lanes<float> weights = quad.load(flat.weights);
  Lanes<float> first = flat.first_moments != nullptr ? quad.load(flat.first_moments) : Lanes<float>{};
  Lanes<float> second = flat.second_moments != nullptr ? quad.load(flat.second_moments) : Lanes<float>{};
  unsigned flags = 0;
  for (int lane = 0; lane < quad_lanes; ++lane) {
    changes[lane] =
        optimizer.change(weight_decay * weights[lane], gradients[lane] * gradient_scale, first[lane], second[lane]);
    // Never a fused multiply-add, so that adding the change gives the same bits anywhere.
    const float weight = __fadd_rn(weights[lane], changes[lane]);
    if (quad.has(lane) && weight != weights[lane]) flags |= changed_flag;
    if (quad.has(lane) && !std::isfinite(weight)) flags |= nonfinite_flag;
    weights[lane] = weight;
  }
  quad.store(flat.weights, weights);
  if (flat.first_moments != nullptr) quad.store(flat.first_moments, first);
  if (flat.second_moments != nullptr) quad.store(flat.second_moments, second);
  if (flat.changes != nullptr) quad.store(flat.changes, changes);
  return flags;
}

__device__ bool is_applied(const ops::StepState* state) {
  return state->outcome == static_cast<double>(StepOutcome::applied);
}

template <typename Optimizer>
__global__ void update(ops::UpdateRule rule, Table<ops::DecayRange> stretches, const ops::StepState* state,
                       FlatBuffers flat, ops::UpdateEffect* effect) {
  if (!is_applied(state)) return;
  const Optimizer optimizer(rule, *state);
  const auto gradient_scale = static_cast<float>(state->gradient_scale);
  unsigned flags = 0;
  for (int64_t i = Block::index(); i < stretches.count; i += Block::count()) {
    const ops::Segment elements = stretches.rows[i].elements;
    const auto weight_decay = static_cast<float>(stretches.rows[i].weight_decay);
    for_each_quad({elements.offset, elements.offset + elements.size}, Block::member(), Block::threads,
                  [&](const Quad& quad) { flags |= update_quad(optimizer, gradient_scale, weight_decay, flat, quad); });
  }

  flags = Block::reduce(flags, [](unsigned a, unsigned b) { return a | b; });
  if (Block::member() > 0) return;
  // Blocks that race here all store the same value.
  if ((flags & changed_flag) != 0) effect->changed = 1;
  if ((flags & nonfinite_flag) != 0) effect->nonfinite = 1;
}

__global__ void move_averages(Table<ops::Average> averages, const ops::StepState* state, const float* sums,
                              float* statistics) {
  if (!is_applied(state)) return;
  for (int64_t tensor = Warp::index(); tensor < averages.count; tensor += Warp::count()) {
    const ops::Average average = averages.rows[tensor];
    const int64_t end = average.elements.offset + average.elements.size;
    for (int64_t i = average.elements.offset + Warp::member(); i < end; i += Warp::threads) {
      statistics[i] = ops::moved_average(average, i, sums, statistics[i]);
    }
  }
}

__global__ void scatter(Rows rows, int64_t table_rows, const float* values, const int32_t* ids, float* table) {
  for (int64_t i = grid_thread(); i < rows.count * rows.width; i += grid_threads()) {
    const int64_t id = ids[i / rows.width];
    if (id >= 0 && id < table_rows) table[(id * rows.width) + (i % rows.width)] = values[i];
  }
}

}  // namespace

Kernel prepare_update(const KernelRequest& request, Context& /*context*/) {
  constexpr int64_t longest_stretch = 4096;
  const auto& op = request.op_as<ops::Update>();
  const Uploaded stretches(op.stretches(request.inputs[1].elements(), longest_stretch));
  return with_launch({}, [stretches, rule = op.rule](const Call& call) {
    const FlatBuffers flat{.gradients = call.input(1),
                           .weights = call.output(1),
                           .first_moments = rule.moments() > 0 ? call.output(2) : nullptr,
                           .second_moments = rule.moments() > 1 ? call.output(3) : nullptr,
                           .changes = call.output(2 + rule.moments())};
    call.queue.zero(call.output<void>(0), sizeof(ops::UpdateEffect));
    launch(rule.optimizer == ops::Optimizer::sgd ? &update<Sgd> : &update<Adam>,
           blocks_for(stretches.table().count * Block::threads), call.stream, rule, stretches.table(),
           call.input<ops::StepState>(0), flat, call.output<ops::UpdateEffect>(0));
  });
}

Kernel prepare_move_averages(const KernelRequest& request, Context& /*context*/) {
  return with_launch({}, [averages = Uploaded(request.op_as<ops::MoveAverages>().averages)](const Call& call) {
    launch(move_averages, blocks_for(averages.table().count * Warp::threads), call.stream, averages.table(),
           call.input<ops::StepState>(0), call.input(1), call.output(0));
  });
}

Kernel prepare_scatter_rows(const KernelRequest& request, Context& /*context*/) {
  const Rows rows{.count = request.inputs[0].shape[0], .width = request.inputs[0].shape[1]};
  return with_launch({}, [rows, table_rows = request.inputs[2].shape[0]](const Call& call) {
    launch(scatter, blocks_for(rows.count * rows.width), call.stream, rows, table_rows, call.input(0),
           call.input<int32_t>(1), call.output(0));
  });
}

}  // namespace lockstep::cuda
