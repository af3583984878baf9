#include "runtime/plan/plans.hpp"

#include <algorithm>
#include <set>

#include "lockstep/ops/embedding.hpp"
#include "lockstep/ops/fixed_point.hpp"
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
  const ValueId tally = model.graph.add_input("tally", ops::record_type<ops::LossSums>());
  model.graph.add(ops::AddToTally(), {model.loss_terms, tally});
  return tally;
}

class Planner {
 public:
  Planner(const Model& model, const Workload& workload, const Sharding& sharding, Backend& backend)
      : model_(model), workload_(workload), sharding_(sharding), backend_(backend) {}

  Plans run() && {
    plans_.flat = lay_out(model_, workload_);
    plans_.input = {.records = record_layout(), .slots = 1};
    for (const Field& field : model_.sample().fields) plans_.input.field_bytes.push_back(field.type.bytes());
    for (const IdGroup& group : plans_.flat.groups) plans_.input.group_rows.push_back(group.rows);

    cover_training();
    cover_forward(workload_.eval_samples, plans_.evaluation, Pass::evaluate);
    cover_forward(workload_.predict_samples, plans_.prediction, Pass::predict);
    if (workload_.probe_samples > 0) {
      plans_.probe = lay_out_probe(model_);
      cover(forward_parts(workload_, share_of(workload_.probe_samples, sharding_).count), plans_.probing,
            [&](int64_t size) { return compile_probe(model_, size, backend_); });
    }
    if (workload_.train_samples > 0) {
      compile_sums();
      compile_gathers();
    }
    return std::move(plans_);
  }

 private:
  RecordLayout record_layout() const {
    const int64_t full_batch = std::min(workload_.global_batch, std::max<int64_t>(workload_.train_samples, 1));
    return {.slots = static_cast<size_t>(workload_.reproducible ? divide_up(full_batch, sharding_.granule)
                                                                : sharding_.ranks),
            .ranks = static_cast<size_t>(sharding_.ranks),
            .tensors = plans_.flat.summed.size(),
            .has_ranges = workload_.reproducible,
            .updates = plans_.flat.buckets.size() + plans_.flat.tables.size()};
  }

  template <typename Compile>
  void cover(std::span<const Share> parts, std::map<int64_t, Plan>& by_size, const Compile& compile_size) {
    for (const Share& part : parts) {
      plans_.input.slot_samples = std::max(plans_.input.slot_samples, static_cast<size_t>(part.count));
      if (!by_size.contains(part.count)) by_size.emplace(part.count, compile_size(part.count));
    }
  }

  void cover_training() {
    std::vector<std::vector<Share>> steps;
    for (const int64_t global : global_batch_sizes(workload_.train_samples, workload_.global_batch)) {
      steps.push_back(training_parts(workload_, share_of(global, sharding_).count));
      plans_.input.slots = std::max(plans_.input.slots, steps.back().size());
    }
    for (const std::span<const Share> parts : steps) {
      // Reproducible mode sums the parts' gradients in fixed point instead.
      const size_t overwriting = workload_.reproducible ? parts.size() : std::min<size_t>(parts.size(), 1);
      cover(parts.first(overwriting), plans_.training, [&](int64_t size) { return compile_training(size, false); });
      cover(parts.subspan(overwriting), plans_.accumulating,
            [&](int64_t size) { return compile_training(size, true); });
    }
  }

  void cover_forward(int64_t samples, std::map<int64_t, Plan>& by_size, Pass pass) {
    for (const int64_t global : global_batch_sizes(samples, workload_.global_batch)) {
      cover(forward_parts(workload_, share_of(global, sharding_).count), by_size,
            [&](int64_t size) { return compile_forward(size, pass); });
    }
  }

  Plan compile_training(int64_t size, bool accumulates) {
    ModelGraph model = model_.build(size, Pass::train);
    make_compact(model, plans_.flat.groups);
    std::vector<ValueId> bound = common_bindings(model);
    bound.push_back(add_tally(model));
    const std::vector<ValueId> sums = summed_values(model_, model, plans_.flat);
    bound.insert(bound.end(), sums.begin(), sums.end());
    CompileOptions options;
    // For a step of one part, keeping the weights' copies throughout would only cost memory.
    if (plans_.input.slots > 1) options.constants = model.parameters;
    if (accumulates) options.accumulated = sums;
    return compile(model.graph, bound, backend_, options);
  }

  Plan compile_forward(int64_t size, Pass pass) {
    ModelGraph model = model_.build(size, pass);
    std::vector<ValueId> bound = common_bindings(model);
    if (pass == Pass::evaluate) bound.push_back(add_tally(model));
    if (pass == Pass::predict || evaluates_with_outputs(model_)) {
      bound.push_back(model.output);
      plans_.output_bytes = std::max(plans_.output_bytes, model.graph.values()[model.output].type.bytes());
    }
    return compile(model.graph, bound, backend_);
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
      checks.push_back(
          {offset, plan_of(ops::CheckFinite(), {{.shape = {size}}, ops::record_type<ops::LossSums>()}, backend_)});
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
    const FlatLayout& flat = plans_.flat;
    for (const Bucket& bucket : flat.buckets) plans_.check_finite.push_back(finite_checks(bucket));
    if (!workload_.reproducible) return;
    const TensorType sums = flat.summed_type(DType::i64);
    const double limit = 0x1p62 / static_cast<double>(plans_.input.records.slots);
    plans_.add_fixed_point =
        plan_of(ops::AddFixedPoint(flat.segments, limit), {flat.summed_type(), per_tensor(), sums, ranges()}, backend_);
    plans_.from_fixed_point =
        plan_of(ops::FromFixedPoint(flat.segments), {sums, per_tensor(), ranges(), flat.summed_type()}, backend_);
  }

  void compile_gathers() {
    for (const SparseTable& table : plans_.flat.tables) {
      const TensorType ids{.shape = {plans_.flat.groups[table.group].rows}, .dtype = DType::i32};
      plans_.gather_rows.push_back(
          plan_of(ops::Embedding(), {ids, {model_.parameters()[table.parameter].shape}}, backend_));
    }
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
  std::vector<ValueId> bound = model.fields;
  bound.push_back(model.keys);
  bound.insert(bound.end(), model.parameters.begin(), model.parameters.end());
  return bound;
}

FlatLayout lay_out(const Model& model, const Workload& workload) {
  if (workload.train_samples == 0) return lay_out_weights(model);
  return lay_out_training(model, std::min(workload.global_batch, workload.train_samples), workload.bucket_bytes);
}

size_t Plans::model_scratch_bytes() const {
  size_t bytes = 0;
  for (const auto* by_size : {&training, &accumulating, &evaluation, &prediction, &probing}) {
    for (const auto& [size, plan] : *by_size) bytes = std::max(bytes, plan.scratch_bytes);
  }
  return bytes;
}

size_t Plans::flat_scratch_bytes() const {
  size_t bytes = std::max(add_fixed_point.scratch_bytes, from_fixed_point.scratch_bytes);
  for (const Plan& plan : gather_rows) bytes = std::max(bytes, plan.scratch_bytes);
  for (const std::vector<FiniteCheck>& checks : check_finite) {
    for (const FiniteCheck& check : checks) bytes = std::max(bytes, check.plan.scratch_bytes);
  }
  return bytes;
}

Plans compile_plans(const Model& model, const Workload& workload, const Sharding& sharding, Backend& backend) {
  return Planner(model, workload, sharding, backend).run();
}

}  // namespace lockstep
