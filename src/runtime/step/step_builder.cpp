#include "runtime/step/step_builder.hpp"

#include <algorithm>
#include <memory>
#include <utility>

namespace lockstep {

StepBuilder::StepBuilder(const Sources& sources, StepShape shape, Communicator& communicator, Clock::duration& waited)
    : sources_(sources), shape_(std::move(shape)), communicator_(communicator), waited_(waited) {}

void StepBuilder::add_accumulating_passes(const std::function<void(size_t bucket)>& on_finished) {
  size_t bucket = 0;
  const auto finish_bucket = [&] {
    add_check(bucket, 0);
    on_finished(bucket++);
  };
  const size_t buckets = sources_.replica.flat.buckets.size();
  if (shape_.micro_batches.empty() || sources_.passes.needs_cleared_gradients())
    add_zero(sources_.exchange.gradients(), sources_.replica.flat.summed_type().bytes());
  if (shape_.micro_batches.empty()) {
    while (bucket < buckets) finish_bucket();
    return;
  }

  const size_t last = shape_.micro_batches.size() - 1;
  for (size_t micro_batch = 0; micro_batch < last; ++micro_batch) add_pass(micro_batch);
  const std::span<const Launch> launches = launches_of(last, pass_of(last).plan);
  const std::vector<void*> bound = bind(last);
  const std::vector<size_t> finishers = last_launch_of_each_bucket(last);
  for (size_t launch = 0; launch < launches.size(); ++launch) {
    program_.add(launches[launch], bound, sources_.passes.scratch().get());
    while (bucket < buckets && finishers[bucket] <= launch) finish_bucket();
  }
}

void StepBuilder::add_separate_passes(const Routine& after_each) {
  for (size_t micro_batch = 0; micro_batch < shape_.micro_batches.size(); ++micro_batch) {
    add_pass(micro_batch);
    for (size_t bucket = 0; bucket < sources_.replica.flat.buckets.size(); ++bucket) add_check(bucket, micro_batch);
    add(after_each);
  }
}

void StepBuilder::add_counting_passes(Address rows, size_t row_bytes) {
  const CompiledPasses& passes = sources_.passes;
  for (size_t micro_batch = 0; micro_batch < shape_.micro_batches.size(); ++micro_batch) {
    const CompiledPass& pass = passes.counting(shape_.micro_batches[micro_batch].front(), Pass::train);
    program_.add(pass.plan, pass.bind(addresses_of(micro_batch)), passes.scratch().get());
    add_copy(rows.get() + (micro_batch * row_bytes), passes.counts().get(), row_bytes);
  }
}

void StepBuilder::add_copy(void* to, const void* from, size_t bytes) {
  program_.add("starting the step", [=](Stream& stream) { stream.copy(to, from, bytes); });
}

void StepBuilder::add_zero(Address to, size_t bytes) {
  program_.add("clearing the gradients", [place = to.get(), bytes](Stream& stream) { stream.zero(place, bytes); });
}

void StepBuilder::start_all_reduce(Collective collective) {
  add_start(&Communicator::start_all_reduce, "starting an all-reduce", std::move(collective));
}

void StepBuilder::start_reduce_scatter(Collective collective) {
  add_start(&Communicator::start_reduce_scatter, "starting a reduce-scatter", std::move(collective));
}

void StepBuilder::join() {
  program_.add({.activity = last_started_,
                .label = {.phase = Phase::all_reduce, .op = "waiting for " + last_started_},
                .work = [&communicator = communicator_, &waited = waited_](Stream& stream) {
                  const Clock::time_point start = Clock::now();
                  communicator.join(stream);
                  waited += Clock::now() - start;
                }});
}

void StepBuilder::all_reduce(Collective collective) {
  start_all_reduce(std::move(collective));
  join();
}

void StepBuilder::flag_if_cut_short() {
  const Exchange& exchange = sources_.exchange;
  double* flag = &exchange.record_layout().control.in(exchange.records()).get<ops::StepControl>()->cut_short;
  program_.add("looking for lost hosts",
               [&communicator = communicator_, flag](Stream& stream) { communicator.flag_if_cut_short(stream, flag); });
}

void StepBuilder::all_gather(Collective collective, ShardWork work) {
  Program::Command command{.activity = collective.name, .label = {.phase = Phase::all_reduce, .op = collective.name}};
  command.work = [&communicator = communicator_, &waited = waited_, gathered = std::move(collective),
                  on_shard = std::move(work)](Stream& stream) {
    Clock::duration working{};
    const auto read = [&](size_t shard, void* values) {
      const Clock::time_point start = Clock::now();
      on_shard(stream, shard, values);
      working += Clock::now() - start;
    };
    const Clock::time_point start = Clock::now();
    communicator.all_gather(stream, gathered, std::cref(read));  // By reference, so that nothing is allocated.
    waited += Clock::now() - start - working;
  };
  program_.add(std::move(command));
}

const CompiledPass& StepBuilder::pass_of(size_t micro_batch) const {
  return sources_.passes.training(shape_.micro_batches[micro_batch].front(), micro_batch);
}

// The weights are cast and reordered once for the step, unless a micro-batch of another size wants them otherwise.
std::span<const Launch> StepBuilder::launches_of(size_t micro_batch, const Plan& plan) const {
  const auto leaves_them = [&](const PassSize& before) {
    return shares_prologue(sources_.passes.training(before, micro_batch - 1).plan, plan);
  };
  const bool skips = micro_batch > 0 && std::ranges::all_of(shape_.micro_batches[micro_batch - 1], leaves_them);
  return std::span(plan.launches).subspan(skips ? plan.prologue : 0);
}

PassAddresses StepBuilder::addresses_of(size_t micro_batch) const {
  PassAddresses addresses = sources_.passes.training_addresses(micro_batch, sources_.exchange.gradients());
  addresses.loss_sums = loss_sums_of(micro_batch);
  return addresses;
}

ops::LossSums* StepBuilder::loss_sums_of(size_t micro_batch) const {
  const Exchange& exchange = sources_.exchange;
  const size_t slot = shape_.loss_slots.first + (shape_.loss_slots.count > 1 ? micro_batch : 0);
  return exchange.record_layout().loss_sums.in(exchange.records()).get<ops::LossSums>() +
         (slot * exchange.record_layout().losses);
}

std::vector<size_t> StepBuilder::last_launch_of_each_bucket(size_t micro_batch) const {
  const std::vector<Binding>& bindings = pass_of(micro_batch).bindings;
  const std::span<const Launch> launches = launches_of(micro_batch, pass_of(micro_batch).plan);
  std::vector<size_t> last_use(sources_.replica.flat.segments.size());
  for (size_t launch = 0; launch < launches.size(); ++launch) {
    const auto note = [&](const Location& location) {
      if (location.binding == Location::scratch) return;
      const Binding& binding = bindings[location.binding];
      if (binding.role == Binding::Role::gradient) last_use[binding.index] = launch;
    };
    std::ranges::for_each(launches[launch].inputs, note);
    std::ranges::for_each(launches[launch].outputs, note);
  }
  std::vector<size_t> finishers;
  for (const Bucket& bucket : sources_.replica.flat.buckets) {
    size_t& last = finishers.emplace_back();
    for (const size_t tensor : bucket.parameters) last = std::max(last, last_use[tensor]);
  }
  return finishers;
}

void StepBuilder::add_pass(size_t micro_batch) {
  VaryingPass pass{
      .size = &shape_.sizes[micro_batch], .bound = bind(micro_batch), .scratch = sources_.passes.scratch().get()};
  for (const PassSize& size : shape_.micro_batches[micro_batch]) {
    pass.launches[size] = launches_of(micro_batch, sources_.passes.training(size, micro_batch).plan);
  }
  if (shape_.repeated != nullptr) {
    // A capture has its addresses fixed. With the input moved to the first slot, all micro-batches can share one.
    const InputMemory& input = sources_.passes.input();
    const auto slot = [&](size_t index) { return input.buffer.get() + input.layout.array(index, 0); };
    if (micro_batch > 0) add_copy(slot(0), slot(micro_batch), slot(1) - slot(0));
    pass.bound = pass_of(micro_batch).bind(addresses_of(0));
    pass.repeated = shape_.repeated;
  }
  if (pass.launches.size() > 1 || pass.repeated != nullptr) return program_.add(std::move(pass), sources_.world);
  for (const Launch& launch : pass.launches.begin()->second) program_.add(launch, pass.bound, pass.scratch);
}

void StepBuilder::add_check(size_t bucket, size_t micro_batch) {
  if (shape_.fault != nullptr) shape_.fault->append_to(program_, bucket);
  sources_.checks.append_to(program_, bucket, loss_sums_of(micro_batch));
}

void StepBuilder::add_start(Start start, std::string op, Collective collective) {
  const auto started = std::make_shared<const Collective>(std::move(collective));
  last_started_ = started->name;
  program_.add({.activity = started->name,
                .label = {.phase = Phase::all_reduce, .op = std::move(op)},
                .starts = started.get(),
                .work = [&communicator = communicator_, start, started](Stream& stream) {
                  (communicator.*start)(stream, *started);
                }});
}

}  // namespace lockstep
