#include "runtime/step/step_program.hpp"

#include <algorithm>

#include "lockstep/core/step_report.hpp"

namespace lockstep {
namespace {

class StepBuilder {
 public:
  StepBuilder(Resources& resources, const TrainingBuffers& buffers, const Updater& updater, const StepShape& shape,
              Clock::duration& waited)
      : resources_(resources),
        plans_(resources.plans),
        buffers_(buffers),
        updater_(updater),
        gradients_(floats_in(*buffers.gradients)),
        records_(buffers.records),
        header_(plans_.input.header(resources.feeder.on_device())),
        slots_(tally_slots(resources.workload, resources.sharding, shape.global_samples)),
        parts_(training_parts(resources.workload, share_of(shape.global_samples, resources.sharding).count)),
        poison_(shape.poison),
        waited_(waited) {}

  Program build() && {
    add_copy(records_.tallies.data(), header_.records, plans_.input.records.fresh_bytes());
    add_gathers();
    if (resources_.workload.reproducible) {
      add_fixed_point_gradients();
    } else {
      add_float_gradients();
    }
    add_update();
    return std::move(program_);
  }

 private:
  void add_gathers() {
    for (size_t i = 0; i < plans_.flat.tables.size(); ++i) {
      const SparseTable& table = plans_.flat.tables[i];
      int32_t* ids = plans_.input.row_ids(resources_.feeder.on_device(), table.group).read;
      add_flat(plans_.gather_rows[i], {ids, resources_.weight(table.parameter), small_table(table)});
    }
  }

  void add_float_gradients() {
    if (parts_.empty()) {
      add_zero(gradients_, plans_.flat.summed_type().bytes());
      for (size_t bucket = 0; bucket < bucket_count(); ++bucket) add_finished_bucket(bucket);
    } else {
      for (size_t part = 0; part + 1 < parts_.size(); ++part) add_micro_batch(part);
      add_last_micro_batch();
    }
    if (buffers_.is_sliced()) {
      // A rank knows only its own part of the norm, which must travel with the loss.
      add_wait(buffers_.bucket_reductions.back().name);
      program_.add(updater_.measuring());
      add_last_reduction(buffers_.record_reduction);
    } else {
      add_last_reduction(buffers_.record_reduction);
      program_.add(updater_.measuring());
    }
  }

  void add_micro_batch(size_t part) {
    const std::vector<void*> bound = bind(part);
    for (const Launch& launch : launches_of(part)) program_.add(launch, bound, resources_.scratch->data());
  }

  // Each bucket leaves as soon as the backward pass is done with it, and travels while the pass goes on.
  void add_last_micro_batch() {
    const std::span<const Launch> launches = launches_of(parts_.size() - 1);
    const std::vector<void*> bound = bind(parts_.size() - 1);
    const std::vector<size_t> finishers =
        last_launch_of_each_bucket(launches, bound.size() - plans_.flat.segments.size());
    size_t bucket = 0;
    for (size_t launch = 0; launch < launches.size(); ++launch) {
      program_.add(launches[launch], bound, resources_.scratch->data());
      for (; bucket < bucket_count() && finishers[bucket] <= launch; ++bucket) add_finished_bucket(bucket);
    }
  }

  std::vector<size_t> last_launch_of_each_bucket(std::span<const Launch> launches,
                                                 size_t first_gradient_binding) const {
    std::map<size_t, size_t> last_use;
    for (size_t launch = 0; launch < launches.size(); ++launch) {
      for (const Location& input : launches[launch].inputs) last_use[input.binding] = launch;
      for (const Location& output : launches[launch].outputs) last_use[output.binding] = launch;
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
    add_check(bucket, tally_of(0));
    add_reduction(buffers_.bucket_reductions[bucket]);
  }

  void add_fixed_point_gradients() {
    void* sums = buffers_.fixed_point_sums->data();
    add_zero(sums, plans_.flat.summed_type(DType::i64).bytes());
    for (size_t part = 0; part < parts_.size(); ++part) {
      add_micro_batch(part);
      for (size_t bucket = 0; bucket < bucket_count(); ++bucket) add_check(bucket, tally_of(part));
      add_flat(plans_.add_fixed_point, {gradients_, header_.scales, sums, records_.ranges.data()});
    }
    for (const Reduction& bucket : buffers_.bucket_reductions) add_reduction(bucket);
    add_last_reduction(buffers_.record_reduction);
    add_flat(plans_.from_fixed_point, {sums, header_.scales, records_.ranges.data(), gradients_});
    program_.add(updater_.measuring());
  }

  void add_update() {
    program_.add(updater_.updating());
    // Replicas should have the same effect, but the guards must agree even when one has gone wrong.
    add_last_reduction(buffers_.effect_reduction);
    if (!buffers_.is_sliced()) return;
    // Only a host back end slices, so the state can be read in place.
    program_.add("adding the other ranks' changes", [&following = updater_.following(), &world = resources_.world,
                                                     state = records_.state](Stream& stream) {
      if (state->outcome == static_cast<double>(StepOutcome::applied)) following.queue(stream, world);
    });
    // The next step must not write gradients over changes that another rank still reads.
    add_last_reduction(buffers_.fence);
  }

  float* small_table(const SparseTable& table) const { return floats_in(*resources_.weights) + table.rows_offset; }
  size_t bucket_count() const { return plans_.flat.buckets.size(); }

  const Plan& training_plan(size_t part) const {
    return (part == 0 || resources_.workload.reproducible ? plans_.training : plans_.accumulating)
        .at(parts_[part].count);
  }

  // The weights are cast and reordered once for the step, unless a part of another size wants them otherwise.
  std::span<const Launch> launches_of(size_t part) const {
    const Plan& plan = training_plan(part);
    const bool skips = part > 0 && shares_prologue(training_plan(part - 1), plan);
    return std::span(plan.launches).subspan(skips ? plan.prologue : 0);
  }

  ops::LossSums* tally_of(size_t part) const { return &records_.tallies[slots_.first + (slots_.count > 1 ? part : 0)]; }

  std::vector<void*> bind(size_t part) const {
    std::vector<void*> bound = resources_.bind_model(part);
    const std::span weights = std::span(bound).last(plans_.flat.weight_offsets.size());
    for (const SparseTable& table : plans_.flat.tables) weights[table.parameter] = small_table(table);
    bound.push_back(tally_of(part));
    for (const ops::Segment& tensor : plans_.flat.segments) bound.push_back(gradients_ + tensor.offset);
    return bound;
  }

  void add_flat(const Plan& plan, const std::vector<void*>& bound) {
    program_.add(plan, bound, buffers_.flat_scratch->data());
  }

  void add_check(size_t bucket, ops::LossSums* tally) {
    if (poison_ != nullptr && bucket == 0) add_copy(gradients_, poison_, sizeof(float));
    for (const FiniteCheck& check : plans_.check_finite[bucket]) {
      add_flat(check.plan, {gradients_ + check.offset, tally});
    }
  }

  void add_copy(void* to, const void* from, size_t bytes) {
    program_.add("starting the step", [=](Stream& stream) { stream.copy(to, from, bytes); });
  }

  void add_zero(void* to, size_t bytes) {
    program_.add("clearing the gradients", [=](Stream& stream) { stream.zero(to, bytes); });
  }

  void add_reduction(const Reduction& reduction) {
    program_.add({.activity = reduction.name,
                  .label = {.phase = Phase::all_reduce, .op = "starting an all-reduce"},
                  .starts = &reduction,
                  .work = [&communicator = *resources_.device.communicator, &reduction](Stream& stream) {
                    communicator.start_all_reduce(stream, reduction);
                  }});
  }

  /// Starts `reduction`, and waits for it and all before it.
  void add_last_reduction(const Reduction& reduction) {
    add_reduction(reduction);
    add_wait(reduction.name);
  }

  void add_wait(const std::string& name) {
    program_.add({.activity = name,
                  .label = {.phase = Phase::all_reduce, .op = "waiting for " + name},
                  .work = [&communicator = *resources_.device.communicator, &waited = waited_](Stream& stream) {
                    const Clock::time_point start = Clock::now();
                    communicator.join(stream);
                    waited += Clock::now() - start;
                  }});
  }

  Resources& resources_;
  const Plans& plans_;
  const TrainingBuffers& buffers_;
  const Updater& updater_;
  float* gradients_;
  Records records_;
  InputHeader header_;
  Share slots_;
  std::vector<Share> parts_;
  const float* poison_;
  Clock::duration& waited_;
  Program program_;
};

}  // namespace

Program build_step(Resources& resources, const TrainingBuffers& buffers, const Updater& updater, const StepShape& shape,
                   Clock::duration& waited) {
  return StepBuilder(resources, buffers, updater, shape, waited).build();
}

}  // namespace lockstep
