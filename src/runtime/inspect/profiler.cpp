#include "runtime/inspect/profiler.hpp"

#include "lockstep/comm/reduction_clock.hpp"

namespace lockstep {
namespace {

// A trace of more is slow to open, and shows nothing new.
constexpr int64_t most_traced_steps = 200;
constexpr size_t most_spans = 50'000;

}  // namespace

void Profile::add(const Label& label, Clock::time_point start, Clock::time_point end) {
  auto& [key, total] = *totals.try_emplace(label).first;
  total.seconds += std::chrono::duration<double>(end - start).count();
  if (traced_step > 0) spans.push_back({.label = &key, .step = traced_step, .start = start, .end = end});
}

void Profile::begin_step(int64_t step) {
  traced_step = ++steps <= most_traced_steps && spans.size() < most_spans ? step : 0;
}

Profiler::Profiler(const StepContext& context, Profile& profile) : context_(context), profile_(profile) {
  profile.waits_after_each_op = !context.device.backend->is_host();
}

void Profiler::run(const Program& program, const Batch& shard, Clock::time_point staging, double data_ms) {
  const auto timed_since = [&](const Label& label, Clock::time_point start) {
    if (profile_.waits_after_each_op) context_.queue.finish();
    profile_.add(label, start, Clock::now());
  };
  profile_.begin_step(shard.step);
  const auto waited = std::chrono::duration_cast<Clock::duration>(std::chrono::duration<double, std::milli>(data_ms));
  profile_.add({.phase = Phase::data, .op = "waiting for the batch"}, staging - waited, staging);
  timed_since({.phase = Phase::data, .op = "copying the batch"}, staging);

  for (const Program::Command& command : program.commands()) {
    context_.world.advance(command.activity);
    const Clock::time_point start = Clock::now();
    command.work(context_.queue.stream());
    timed_since(command.label, start);
    profile_.totals[command.label].flops += command.flops;
    if (command.starts != nullptr) {
      started_.emplace_back(command.starts, start);
    } else if (command.label.phase == Phase::all_reduce) {
      end_reductions();
    }
  }
}

// A GPU's reduction is known to have ended only once it has been waited for.
void Profiler::end_reductions() {
  const auto* clock = dynamic_cast<const ReductionClock*>(context_.device.communicator.get());
  for (const auto& [reduction, start] : started_) {
    const std::optional<Clock::time_point> end = clock != nullptr ? clock->finish_of(*reduction) : Clock::now();
    if (end) profile_.add({.phase = Phase::in_flight, .op = reduction->name}, start, *end);
  }
  started_.clear();
}

}  // namespace lockstep
