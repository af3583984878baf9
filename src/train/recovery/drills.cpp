#include "train/recovery/drills.hpp"

#include <unistd.h>

#include <algorithm>
#include <cmath>
#include <csignal>
#include <utility>

namespace lockstep {
namespace {

double loss_beyond(const StepLimits& limits) {
  return std::max(1e8, std::isfinite(limits.max_loss) ? 10 * limits.max_loss : 0);
}

bool has_fired(const RecoveryState& recovery, const Drill& drill) {
  return std::ranges::count(recovery.drills, to_string(drill)) > 0;
}

}  // namespace

std::vector<Drill> broadcast_drills(World& world, std::span<const std::string> texts, int64_t total_steps) {
  constexpr std::string_view purpose = "reading the drills";
  std::vector<std::string> shared(std::stoul(world.broadcast_text(std::to_string(texts.size()), purpose)));
  for (size_t i = 0; i < shared.size(); ++i)
    shared[i] = world.broadcast_text(world.is_leader() ? texts[i] : "", purpose);
  std::vector<Drill> drills;
  world.together(purpose, [&] {
    for (const std::string& text : shared) drills.push_back(parse_drill(text, world.size(), total_steps));
  });
  return drills;
}

Drills::Drills(World& world, Runtime& runtime, Storage& storage, std::vector<Drill> drills)
    : world_(world), runtime_(runtime), storage_(storage), waiting_(std::move(drills)) {
  std::erase_if(waiting_, [&](const Drill& drill) { return has_fired(storage.recovery(), drill); });
}

void Drills::warn_of_missed(int64_t resumed_step, Listener& notices) const {
  for (const Drill& drill : waiting_) {
    if (drill.step > resumed_step) continue;
    notices.publish(Notice{.text = fmt::format("the drill {} will not fire, since the run resumes after step {}",
                                               to_string(drill), resumed_step),
                           .warning = true});
  }
}

bool Drills::pause_due(int64_t step) const { return std::ranges::count(waiting_, step + 1, &Drill::step) > 0; }

void Drills::strike(int64_t step, StepRequest& request) {
  for (const Drill& drill : waiting_) {
    if (drill.step != step) continue;
    const bool is_first = !has_fired(storage_.recovery(), drill);
    if (is_first) announce(drill);
    if (drill.kind == DrillKind::nan_grad) request.nan_gradient_on_rank = drill.rank;
    if (drill.kind == DrillKind::bad_grad && is_first) negating_ranks_.push_back(drill.rank);
    if (drill.rank != world_.rank()) continue;

    if (drill.kind == DrillKind::bitflip && is_first) flip_a_bit();
    if (drill.kind == DrillKind::spike) request.added_loss = loss_beyond(request.limits);
    if (drill.kind == DrillKind::preempt) request.stop = true;
    if (drill.kind == DrillKind::crash) {
      world_.advance("the crash drill");
      (void)std::raise(SIGKILL);
    }
    if (drill.kind == DrillKind::hang) {
      world_.advance("the hang drill");
      while (true) ::pause();
    }
  }
  request.negated_gradient_on_ranks = negating_ranks_;
}

bool Drills::negates_gradients() const { return std::ranges::count(negating_ranks_, world_.rank()) > 0; }

void Drills::retire(int64_t step) {
  std::erase_if(waiting_, [&](const Drill& drill) { return drill.step == step; });
}

// It is on the disk before it strikes, so that a restart does not meet it again.
void Drills::announce(const Drill& drill) {
  RecoveryState recovery = storage_.recovery();
  recovery.drills.push_back(to_string(drill));
  storage_.record(recovery);
  storage_.finish();
}

// The top bit of a mantissa: too small for any other guard, and too large for an update to round away.
void Drills::flip_a_bit() {
  // A weight that every replica check looks at.
  const std::vector<Parameter>& parameters = runtime_.model().parameters();
  const auto is_checked = [](const Parameter& parameter) { return !parameter.origin; };
  const size_t victim = std::ranges::find_if(parameters, is_checked) - parameters.begin();
  HostTensor weight = runtime_.weight(victim).load();
  weight.values<uint32_t>().front() ^= 1U << 22U;
  runtime_.set_weight(victim, std::move(weight));
}

}  // namespace lockstep
