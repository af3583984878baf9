#include "runtime/step_program.hpp"

#include <algorithm>

namespace lockstep {
namespace {

class StepBuilder {
 public:
  StepBuilder(Resources& resources, TrainingBuffers& buffers, const StepShape& shape, Clock::duration& waited)
      : resources_(resources),
        plans_(resources.plans),
        buffers_(buffers),
        records_(buffers.records),
        header_(plans_.input.header(resources.feeder.on_device())),
        slots_(tally_slots(resources.workload, resources.sharding, shape.global_samples)),
        parts_(training_parts(resources.workload, share_of(shape.global_samples, resources.sharding).count)),
        poison_(shape.poison),
        waited_(waited) {}

  Program build() && {
    add_copy(records_.tallies.data(), header_.records, plans_.input.records.summed_bytes());
    if (resources_.workload.reproducible) {
      add_fixed_point_gradients();
    } else {
      add_float_gradients();
    }
    add_update();
    return std::move(program_);
  }

 private:
  void add_float_gradients() {
    if (parts_.empty()) {
      add_zero(buffers_.gradients.data(), plans_.flat.flat_type().bytes());
      for (size_t bucket = 0; bucket < bucket_count(); ++bucket) add_finished_bucket(bucket);
    } else {
      for (size_t part = 0; part + 1 < parts_.size(); ++part) add_early_micro_batch(part);
      add_last_micro_batch();
    }
    add_last_reduction(buffers_.record_reduction);
  }

  void add_early_micro_batch(size_t part) {
    const ParameterStore& sum = *buffers_.accumulator;
    program_.add(plan_of(part), bind(part, part == 0 ? sum : buffers_.gradients), resources_.scratch->data());
    for (size_t bucket = 0; part > 0 && bucket < bucket_count(); ++bucket) add_to(sum, buffers_.gradients, bucket);
  }

  // Each bucket leaves as soon as the backward pass is done with it, and travels while the pass goes on.
  void add_last_micro_batch() {
    const Plan& plan = plan_of(parts_.size() - 1);
    const std::vector<void*> bound = bind(parts_.size() - 1, buffers_.gradients);
    const std::vector<size_t> finishers = last_launch_of_each_bucket(plan, bound.size() - plans_.flat.segments.size());
    size_t bucket = 0;
    for (size_t launch = 0; launch < plan.launches.size(); ++launch) {
      program_.add(plan.launches[launch], bound, resources_.scratch->data());
      for (; bucket < bucket_count() && finishers[bucket] <= launch; ++bucket) add_finished_bucket(bucket);
    }
  }

  std::vector<size_t> last_launch_of_each_bucket(const Plan& plan, size_t first_gradient_binding) const {
    std::map<size_t, size_t> last_use;
    for (size_t launch = 0; launch < plan.launches.size(); ++launch) {
      for (const Location& input : plan.launches[launch].inputs) last_use[input.binding] = launch;
      for (const Location& output : plan.launches[launch].outputs) last_use[output.binding] = launch;
    }
    std::vector<size_t> finishers;
    for (const Bucket& bucket : plans_.flat.buckets) {
      size_t& last = finishers.emplace_back();
      for (const size_t parameter : bucket.parameters)
        last = std::max(last, last_use.at(first_gradient_binding + parameter));
    }
    return finishers;
  }

  void add_finished_bucket(size_t bucket) {
    if (parts_.size() > 1) add_to(buffers_.gradients, *buffers_.accumulator, bucket);
    add_check(bucket, tally_of(0));
    add_reduction(buffers_.bucket_reductions[bucket]);
  }

  void add_fixed_point_gradients() {
    void* sums = buffers_.fixed_point_sums->data();
    add_zero(sums, plans_.flat.flat_type(DType::i64).bytes());
    for (size_t part = 0; part < parts_.size(); ++part) {
      program_.add(plan_of(part), bind(part, buffers_.gradients), resources_.scratch->data());
      for (size_t bucket = 0; bucket < bucket_count(); ++bucket) add_check(bucket, tally_of(part));
      add_flat(plans_.add_fixed_point, {buffers_.gradients.data(), header_.scales, sums, records_.ranges.data()});
    }
    for (const Reduction& bucket : buffers_.bucket_reductions) add_reduction(bucket);
    add_last_reduction(buffers_.record_reduction);
    add_flat(plans_.from_fixed_point, {sums, header_.scales, records_.ranges.data(), buffers_.gradients.data()});
  }

  void add_update() {
    add_flat(plans_.sum_squares, {buffers_.gradients.data(), records_.squares.data()});
    add_flat(plans_.decide, {header_.control, records_.tallies.data(), records_.squares.data(), records_.state,
                             records_.ranges.data()});
    std::vector<void*> bound{records_.state, buffers_.gradients.data(), resources_.weights.data()};
    for (const ParameterStore& moment : buffers_.moments) bound.push_back(moment.data());
    bound.push_back(records_.effect);
    add_flat(plans_.update, bound);
    // Replicas should have the same effect, but the guards must agree even when one has gone wrong.
    add_last_reduction(buffers_.effect_reduction);
  }

  size_t bucket_count() const { return plans_.flat.buckets.size(); }
  const Plan& plan_of(size_t part) const { return plans_.training.at(parts_[part].count); }
  float* slice_of(const ParameterStore& store, size_t bucket) const {
    return store.data() + plans_.flat.buckets[bucket].slice.offset;
  }

  ops::Tally* tally_of(size_t part) const { return &records_.tallies[slots_.first + (slots_.count > 1 ? part : 0)]; }

  std::vector<void*> bind(size_t part, const ParameterStore& gradients) const {
    std::vector<void*> bound = resources_.bind_model(part);
    bound.push_back(tally_of(part));
    gradients.bind(bound);
    return bound;
  }

  void add_flat(const Plan& plan, const std::vector<void*>& bound) {
    program_.add(plan, bound, buffers_.flat_scratch->data());
  }

  void add_to(const ParameterStore& sum, const ParameterStore& term, size_t bucket) {
    add_flat(plans_.accumulate[bucket], {slice_of(sum, bucket), slice_of(term, bucket), slice_of(sum, bucket)});
  }

  void add_check(size_t bucket, ops::Tally* tally) {
    if (poison_ != nullptr && bucket == 0) add_copy(buffers_.gradients.data(), poison_, sizeof(float));
    for (const FiniteCheck& check : plans_.check_finite[bucket]) {
      add_flat(check.plan, {buffers_.gradients.data() + check.offset, tally});
    }
  }

  void add_copy(void* to, const void* from, size_t bytes) {
    program_.add("starting the step", [=](Stream& stream) { stream.copy(to, from, bytes); });
  }

  void add_zero(void* to, size_t bytes) {
    program_.add("clearing the gradients", [=](Stream& stream) { stream.zero(to, bytes); });
  }

  void add_reduction(const Reduction& reduction) {
    program_.add(reduction.name, [&communicator = *resources_.device.communicator, &reduction](Stream& stream) {
      communicator.start_all_reduce(stream, reduction);
    });
  }

  /// Starts `reduction`, and waits for it and all before it.
  void add_last_reduction(const Reduction& reduction) {
    add_reduction(reduction);
    program_.add(reduction.name, [&communicator = *resources_.device.communicator, &waited = waited_](Stream& stream) {
      const Clock::time_point start = Clock::now();
      communicator.join(stream);
      waited += Clock::now() - start;
    });
  }

  Resources& resources_;
  const Plans& plans_;
  TrainingBuffers& buffers_;
  Records records_;
  InputHeader header_;
  Share slots_;
  std::vector<Share> parts_;
  const float* poison_;
  Clock::duration& waited_;
  Program program_;
};

}  // namespace

Program build_step(Resources& resources, TrainingBuffers& buffers, const StepShape& shape, Clock::duration& waited) {
  return StepBuilder(resources, buffers, shape, waited).build();
}

}  // namespace lockstep
