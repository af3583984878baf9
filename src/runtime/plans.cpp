#include "runtime/plans.hpp"

#include <algorithm>
#include <set>

#include "lockstep/compile/compile.hpp"
#include "lockstep/guard/evidence.hpp"
#include "lockstep/ops/decide.hpp"
#include "lockstep/ops/fixed_point.hpp"
#include "lockstep/ops/pointwise.hpp"
#include "lockstep/ops/statistics.hpp"

namespace lockstep {
namespace {

std::vector<Share> cut(int64_t samples, int64_t largest) {
  std::vector<Share> parts;
  for (int64_t first = 0; first < samples; first += largest) {
    parts.push_back({.first = first, .count = std::min(largest, samples - first)});
  }
  return parts;
}

// An epoch has full batches, and perhaps a short last one.
std::set<int64_t> global_batch_sizes(int64_t samples, int64_t global_batch) {
  return {std::min(samples, global_batch), samples % global_batch};
}

ValueId add_tally(ModelGraph& model) {
  const ValueId tally = model.graph.add_input("tally", ops::record_type<ops::Tally>());
  model.graph.add(ops::AddToTally(), {model.loss_terms, tally});
  return tally;
}

class Planner {
 public:
  Planner(const Model& model, const Workload& workload, const World& world, Backend& backend)
      : model_(model),
        workload_(workload),
        sharding_(workload.sharding(world.rank(), world.size())),
        backend_(backend) {}

  Plans run() && {
    const ModelGraph single = model_.build(1, Pass::train);
    plans_.flat = lay_out_gradients(single.graph, single.gradients, workload_.bucket_bytes);
    plans_.input = {.records = record_layout(),
                    .input_bytes = model_.input().bytes(),
                    .target_bytes = model_.target().bytes(),
                    .slots = 1};

    for (const int64_t global : global_batch_sizes(workload_.train_samples, workload_.global_batch)) {
      const std::vector<Share> parts = training_parts(workload_, share_of(global, sharding_).count);
      plans_.input.slots = std::max(plans_.input.slots, parts.size());
      cover(parts, plans_.training, [&](int64_t size) { return compile_with_loss(size, Pass::train); });
    }
    for (const int64_t global : global_batch_sizes(workload_.eval_samples, workload_.global_batch)) {
      cover(forward_parts(workload_, share_of(global, sharding_).count), plans_.evaluation,
            [&](int64_t size) { return compile_with_loss(size, Pass::evaluate); });
    }
    if (workload_.probe_samples > 0) {
      probe_graph(1);  // A rank with no share of the probe needs its tables too.
      cover(forward_parts(workload_, share_of(workload_.probe_samples, sharding_).count), plans_.probing,
            [&](int64_t size) {
              const auto [graph, bound] = probe_graph(size);
              return compile(graph, bound, backend_);
            });
    }
    if (workload_.train_samples > 0) {
      compile_sums();
      compile_update();
    }
    return std::move(plans_);
  }

 private:
  RecordLayout record_layout() const {
    const int64_t full_batch = std::min(workload_.global_batch, std::max<int64_t>(workload_.train_samples, 1));
    return {.slots = static_cast<size_t>(workload_.reproducible ? divide_up(full_batch, sharding_.granule)
                                                                : sharding_.ranks),
            .ranks = static_cast<size_t>(sharding_.ranks),
            .tensors = model_.parameters().size(),
            .has_ranges = workload_.reproducible};
  }

  template <typename Compile>
  void cover(std::span<const Share> parts, std::map<int64_t, Plan>& by_size, const Compile& compile_size) {
    for (const Share& part : parts) {
      plans_.input.slot_samples = std::max(plans_.input.slot_samples, static_cast<size_t>(part.count));
      if (!by_size.contains(part.count)) by_size.emplace(part.count, compile_size(part.count));
    }
  }

  Plan compile_with_loss(int64_t size, Pass pass) {
    ModelGraph model = model_.build(size, pass);
    std::vector<ValueId> bound = common_bindings(model);
    bound.push_back(add_tally(model));
    bound.insert(bound.end(), model.gradients.begin(), model.gradients.end());
    return compile(model.graph, bound, backend_);
  }

  /// Also lays out the tables, which are the same at every size.
  std::pair<Graph, std::vector<ValueId>> probe_graph(int64_t size) {
    ModelGraph model = model_.build(size, Pass::predict);
    std::vector<ValueId> bound = common_bindings(model);
    plans_.probe_tables.clear();
    plans_.probe_bytes = 0;
    const auto summarise = [&](const Activation& source, LiveRange live) {
      const ValueId table = model.graph.add(ops::UnitStatistics(live.above, live.below), {source.input});
      const int64_t units = model.graph.shape(table).front();
      bound.push_back(table);
      plans_.probe_tables.push_back(
          {.layer = source.layer,
           .type = source.type,
           .offset = plans_.probe_bytes,
           .units = units,
           .values_per_sample = element_count(model.graph.shape(source.input)) / units / size});
      plans_.probe_bytes += round_up(units * sizeof(ops::UnitSummary), buffer_alignment);
    };
    for (const Activation& activation : model.activations) {
      if (const std::optional<LiveRange> live = live_range(activation.type)) summarise(activation, *live);
    }
    summarise({.input = model.output}, {});
    return {std::move(model.graph), std::move(bound)};
  }

  template <typename ConcreteOp>
  Plan plan_of(ConcreteOp op, const std::vector<TensorType>& inputs) {
    return compile_op(std::make_shared<ConcreteOp>(std::move(op)), inputs, backend_);
  }

  TensorType per_tensor() const { return {.shape = {std::ssize(plans_.flat.segments)}, .dtype = DType::f64}; }
  TensorType ranges() const { return ops::records_type<ops::FixedPointRange>(std::ssize(plans_.flat.segments)); }

  // These only say which rank was at fault; the summed gradient is always checked whole. On a CPU, one more pass
  // would cost up to 3% of a step. A bad activation spoils whole rows, so each tensor's start will do there.
  std::vector<FiniteCheck> finite_checks(const Bucket& bucket) {
    constexpr int64_t most_on_a_host = 16384;
    std::vector<FiniteCheck> checks;
    if (!workload_.flag_nonfinite_ranks || sharding_.ranks == 1) return checks;
    const auto add = [&](int64_t offset, int64_t size) {
      checks.push_back({offset, plan_of(ops::CheckFinite(), {{.shape = {size}}, ops::record_type<ops::Tally>()})});
    };
    if (!backend_.is_host()) {
      add(bucket.slice.offset, bucket.slice.size);
      return checks;
    }
    for (const size_t parameter : bucket.parameters) {
      const ops::Segment& tensor = plans_.flat.segments[parameter];
      add(tensor.offset, std::min(tensor.size, most_on_a_host));
    }
    return checks;
  }

  void compile_sums() {
    const GradientLayout& flat = plans_.flat;
    for (const Bucket& bucket : flat.buckets) {
      const TensorType slice{.shape = {bucket.slice.size}};
      if (plans_.input.slots > 1 && !workload_.reproducible) {
        plans_.accumulate.push_back(plan_of(ops::Pointwise(ops::PointwiseFunction::add), {slice, slice}));
        expect(plans_.accumulate.back().launches.front().kernel.may_overwrite_input, "an addition works in place");
      }
      plans_.check_finite.push_back(finite_checks(bucket));
    }
    if (!workload_.reproducible) return;
    const TensorType sums = flat.flat_type(DType::i64);
    const double limit = 0x1p62 / static_cast<double>(plans_.input.records.slots);
    plans_.add_fixed_point =
        plan_of(ops::AddFixedPoint(flat.segments, limit), {flat.flat_type(), per_tensor(), sums, ranges()});
    plans_.from_fixed_point =
        plan_of(ops::FromFixedPoint(flat.segments), {sums, per_tensor(), ranges(), flat.flat_type()});
  }

  void compile_update() {
    const ops::UpdateRule& rule = workload_.rule;
    const TensorType state = ops::record_type<ops::StepState>();
    plans_.sum_squares = plan_of(ops::SumSquares(plans_.flat.segments), {plans_.flat.flat_type()});

    std::vector<TensorType> evidence{ops::record_type<ops::StepControl>(),
                                     ops::records_type<ops::Tally>(static_cast<int64_t>(plans_.input.records.slots)),
                                     per_tensor(), state};
    if (workload_.reproducible) evidence.push_back(ranges());
    const ops::DecisionRule decision{
        .clip_grad_norm = workload_.clip_grad_norm, .beta1 = rule.beta1, .beta2 = rule.beta2};
    plans_.decide = plan_of(ops::Decide(decision), evidence);

    std::vector<TensorType> updated(3 + rule.moments(), plans_.flat.flat_type());
    updated.front() = state;
    plans_.update = plan_of(ops::Update(rule), updated);
  }

  const Model& model_;
  const Workload& workload_;
  Sharding sharding_;
  Backend& backend_;
  Plans plans_;
};

}  // namespace

std::vector<Share> training_parts(const Workload& workload, int64_t samples) {
  return cut(samples, workload.micro_batch.value_or(samples));
}

std::vector<Share> forward_parts(const Workload& workload, int64_t samples) {
  // Not so few that a probe beside a tiny batch becomes hundreds of passes.
  constexpr int64_t least = 32;
  return cut(samples, workload.micro_batch.value_or(std::max(workload.global_batch, least)));
}

Share tally_slots(const Workload& workload, const Sharding& sharding, int64_t global_samples) {
  if (!workload.reproducible) return {.first = sharding.rank, .count = 1};
  const Share share = share_of(global_samples, sharding);
  return {.first = share.first / sharding.granule, .count = divide_up(share.count, sharding.granule)};
}

std::vector<ValueId> common_bindings(const ModelGraph& model) {
  std::vector<ValueId> bound{model.inputs, model.targets, model.keys};
  bound.insert(bound.end(), model.parameters.begin(), model.parameters.end());
  return bound;
}

size_t Plans::model_scratch_bytes() const {
  size_t bytes = 0;
  for (const auto* by_size : {&training, &evaluation, &probing}) {
    for (const auto& [size, plan] : *by_size) bytes = std::max(bytes, plan.scratch_bytes);
  }
  return bytes;
}

size_t Plans::flat_scratch_bytes() const {
  size_t bytes = 0;
  for (const Plan* plan : {&add_fixed_point, &from_fixed_point, &sum_squares, &decide, &update}) {
    bytes = std::max(bytes, plan->scratch_bytes);
  }
  for (const Plan& plan : accumulate) bytes = std::max(bytes, plan.scratch_bytes);
  for (const std::vector<FiniteCheck>& checks : check_finite) {
    for (const FiniteCheck& check : checks) bytes = std::max(bytes, check.plan.scratch_bytes);
  }
  return bytes;
}

Plans compile_plans(const Model& model, const Workload& workload, const World& world, Backend& backend) {
  return Planner(model, workload, world, backend).run();
}

}  // namespace lockstep
