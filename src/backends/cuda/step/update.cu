#include "lockstep/ops/update.hpp"

#include <cmath>
#include <utility>

#include "backends/cuda/call.hpp"
#include "backends/cuda/common/quad.cuh"
#include "backends/cuda/common/team.cuh"
#include "backends/cuda/kernels.hpp"
#include "backends/cuda/memory.hpp"
#include "lockstep/core/step_report.hpp"

namespace lockstep::cuda {
namespace {

// Each of these works out its factors in double precision, and then gives elements' changes in single. `decay` is
// weight_decay times the weight.

class SgdStep {
 public:
  using Options = ops::SgdOptions;

  __device__ SgdStep(const Options& sgd, double lr, double /*step*/)
      : rate_(lr), momentum_(sgd.momentum), nesterov_(sgd.nesterov) {}

  __device__ float change(float decay, float gradient, float& velocity, float& /*second_state*/) const {
    gradient += decay;
    velocity = (momentum_ * velocity) + gradient;
    return -rate_ * (nesterov_ ? gradient + (momentum_ * velocity) : velocity);
  }

 private:
  float rate_;
  float momentum_;
  bool nesterov_;
};

class AdamStep {
 public:
  using Options = ops::AdamOptions;

  __device__ AdamStep(const Options& adam, double lr, double step)
      : decoupled_(adam.decoupled_weight_decay),
        decay_rate_(lr),
        first_(adam.beta1),
        second_(adam.beta2),
        rate_(lr / (1 - std::pow(adam.beta1, step))),
        second_scale_(1 / std::sqrt(1 - std::pow(adam.beta2, step))),
        eps_(adam.eps) {}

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

struct GivenStep {
  __device__ float change(float /*decay*/, float /*gradient*/, float& given, float& /*second_state*/) const {
    return given;
  }
};

struct UpdatedTensors {
  float* gradients;
  float* weights;
  float* first_state;  ///< Null if the optimizer keeps none, and likewise the second.
  float* second_state;
  bool leaves_changes;

  __device__ UpdatedTensors at(const ops::UpdateRange& range) const {
    return {.gradients = gradients + range.elements.offset,
            .weights = weights + range.elements.offset,
            .first_state = first_state != nullptr ? first_state + range.state_offset : nullptr,
            .second_state = second_state != nullptr ? second_state + range.state_offset : nullptr,
            .leaves_changes = leaves_changes};
  }
};

constexpr unsigned changed_flag = 1;
constexpr unsigned nonfinite_flag = 2;

template <typename Step>
__device__ unsigned update_quad(const Step& step, float gradient_scale, float weight_decay,
                                const UpdatedTensors& tensors, const Quad& quad) {
  Lanes<float> changes;
  const Lanes<float> gradients = quad.load(tensors.gradients);
  Lanes<float> weights = quad.load(tensors.weights);
  Lanes<float> first = tensors.first_state != nullptr ? quad.load(tensors.first_state) : Lanes<float>{};
  Lanes<float> second = tensors.second_state != nullptr ? quad.load(tensors.second_state) : Lanes<float>{};
  unsigned flags = 0;
  for (int lane = 0; lane < quad_lanes; ++lane) {
    changes[lane] =
        step.change(weight_decay * weights[lane], gradients[lane] * gradient_scale, first[lane], second[lane]);
    // Never a fused multiply-add, so that adding the change gives the same bits anywhere.
    const float weight = __fadd_rn(weights[lane], changes[lane]);
    if (quad.has(lane) && weight != weights[lane]) flags |= changed_flag;
    if (quad.has(lane) && !std::isfinite(weight)) flags |= nonfinite_flag;
    weights[lane] = weight;
  }
  quad.store(tensors.weights, weights);
  if (tensors.first_state != nullptr) quad.store(tensors.first_state, first);
  if (tensors.second_state != nullptr) quad.store(tensors.second_state, second);
  if (tensors.leaves_changes) quad.store(tensors.gradients, changes);
  return flags;
}

__device__ bool is_applied(const ops::StepState* state) {
  return state->outcome == static_cast<double>(StepOutcome::applied);
}

// On one thread, since powers in double precision are slow on most GPUs.
template <typename Step>
__global__ void work_out_factors(typename Step::Options options, double lr_scale, const ops::StepState* state,
                                 Step* step) {
  if (grid_thread() == 0 && is_applied(state)) *step = Step(options, state->learning_rate * lr_scale, state->updates);
}

template <typename Step>
__global__ void update_weights(const Step* factors, Table<ops::UpdateRange> ranges, const ops::StepState* state,
                               UpdatedTensors all, ops::UpdateEffect* effect) {
  if (!is_applied(state)) return;
  const Step step = *factors;
  const auto gradient_scale = static_cast<float>(state->gradient_scale);
  unsigned flags = 0;
  for (int64_t i = Block::index(); i < ranges.count; i += Block::count()) {
    const ops::UpdateRange range = ranges.rows[i];
    const UpdatedTensors tensors = all.at(range);
    const auto weight_decay = static_cast<float>(range.weight_decay);
    for_each_quad({0, range.elements.size}, Block::member(), Block::threads,
                  [&](const Quad& quad) { flags |= update_quad(step, gradient_scale, weight_decay, tensors, quad); });
  }

  flags = Block::reduce(flags, [](unsigned a, unsigned b) { return a | b; });
  if (Block::member() > 0) return;
  // Blocks that race here all store the same value.
  if ((flags & changed_flag) != 0) effect->changed = 1;
  if ((flags & nonfinite_flag) != 0) effect->nonfinite = 1;
}

// A kernel, yet without the update, that leaves a `Step` in its workspace.
template <typename Step>
Kernel with_factors(const typename Step::Options& options, double lr_scale) {
  return with_launch({.workspace_bytes = sizeof(Step)}, [=](const Call& call) {
    launch(work_out_factors<Step>, 1, call.stream, options, lr_scale, call.input<ops::StepState>(0),
           call.workspace<Step>());
  });
}

template <typename Step>
Kernel with_update(Kernel factors, const ops::Update& op) {
  constexpr int64_t longest_range = 4096;
  const Uploaded ranges(op.scope.chunks(longest_range));
  return with_launch(std::move(factors), [ranges, leaves_changes = op.scope.leaves_changes](const Call& call) {
    const UpdatedTensors tensors{.gradients = call.output(1),
                                 .weights = call.output(2),
                                 .first_state = call.output(3),
                                 .second_state = call.output(4),
                                 .leaves_changes = leaves_changes};
    launch(update_weights<Step>, blocks_for(ranges.table().count * Block::threads), call.stream,
           call.workspace<const Step>(), ranges.table(), call.input<ops::StepState>(0), tensors,
           call.output<ops::UpdateEffect>(0));
  });
}

__global__ void narrow_step_scalars(const ops::StepState* state, float* learning_rate, float* gradient_scale,
                                    float* updates) {
  if (grid_thread() > 0) return;
  *learning_rate = static_cast<float>(state->learning_rate);
  *gradient_scale = static_cast<float>(state->gradient_scale);
  *updates = static_cast<float>(state->updates);
}

__global__ void move_average(int64_t count, double decay, const ops::StepState* state, const float* values,
                             float* averages) {
  if (!is_applied(state)) return;
  const bool copies = decay == 0 || state->averaged == 1;
  const auto share = static_cast<float>(1 - decay);
  for_each_quad(count, [&](const Quad& quad) {
    const Lanes<float> value = quad.load(values);
    Lanes<float> average = copies ? value : quad.load(averages);
    for (int lane = 0; !copies && lane < quad_lanes; ++lane) average[lane] += share * (value[lane] - average[lane]);
    quad.store(averages, average);
  });
}

__global__ void update_statistics(Table<ops::RunningStatistic> statistics, const ops::StepState* state,
                                  const float* sums, float* values) {
  if (!is_applied(state)) return;
  for (int64_t tensor = Warp::index(); tensor < statistics.count; tensor += Warp::count()) {
    const ops::RunningStatistic statistic = statistics.rows[tensor];
    const int64_t end = statistic.elements.offset + statistic.elements.size;
    for (int64_t i = statistic.elements.offset + Warp::member(); i < end; i += Warp::threads) {
      values[i] = ops::updated_statistic(statistic, i, sums, values[i]);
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

Kernel prepare_sgd_update(const KernelRequest& request, Context& /*context*/) {
  const auto& op = request.op_as<ops::SgdUpdate>();
  return with_update<SgdStep>(with_factors<SgdStep>(op.options, op.scope.lr_scale), op);
}

Kernel prepare_adam_update(const KernelRequest& request, Context& /*context*/) {
  const auto& op = request.op_as<ops::AdamUpdate>();
  return with_update<AdamStep>(with_factors<AdamStep>(op.options, op.scope.lr_scale), op);
}

Kernel prepare_computed_update(const KernelRequest& request, Context& /*context*/) {
  return with_update<GivenStep>({.workspace_bytes = sizeof(GivenStep)}, request.op_as<ops::ComputedUpdate>());
}

Kernel prepare_step_scalars(const KernelRequest& /*request*/, Context& /*context*/) {
  return with_launch({}, [](const Call& call) {
    launch(narrow_step_scalars, 1, call.stream, call.input<ops::StepState>(0), call.output(0), call.output(1),
           call.output(2));
  });
}

Kernel prepare_moving_average(const KernelRequest& request, Context& /*context*/) {
  const double decay = request.op_as<ops::MovingAverage>().decay;
  return with_launch({}, [decay, count = request.inputs[1].elements()](const Call& call) {
    launch(move_average, blocks_for_quads(count), call.stream, count, decay, call.input<ops::StepState>(0),
           call.input(1), call.output(0));
  });
}

Kernel prepare_update_statistics(const KernelRequest& request, Context& /*context*/) {
  return with_launch({}, [statistics = Uploaded(request.op_as<ops::UpdateStatistics>().statistics)](const Call& call) {
    launch(update_statistics, blocks_for(statistics.table().count * Warp::threads), call.stream, statistics.table(),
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
