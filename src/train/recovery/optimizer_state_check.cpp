#include "train/recovery/optimizer_state_check.hpp"

#include <algorithm>

#include "lockstep/core/finite.hpp"
#include "lockstep/setup/broadcast.hpp"

namespace lockstep {
namespace {

/// Collective: the name of the first of the leader's tensors that is not finite, or an empty one.
std::string first_nonfinite(World& world, std::span<const HostTensor> tensors) {
  constexpr std::string_view purpose = "checking the optimizer's state";
  std::string name;
  on_leader(world, purpose, [&] {
    const auto found = std::ranges::find_if(tensors, [](const HostTensor& tensor) {
      return tensor.type.dtype == DType::f32 && !all_finite(tensor.values<float>());
    });
    if (found != tensors.end()) name = found->name;
  });
  return world.broadcast_text(name, purpose);
}

}  // namespace

void OptimizerStateCheck::observe(const StepReport& report) {
  if (report.outcome == StepOutcome::applied && report.grad_norm > Guards::overflowing_gradient) is_urgent_ = true;
}

Intervention OptimizerStateCheck::examine(std::span<const HostTensor> optimizer) {
  is_urgent_ = false;
  const std::string bad = has_warned_ || policy_ == GuardPolicy::off ? "" : first_nonfinite(world_, optimizer);
  if (bad.empty()) return std::nullopt;
  has_warned_ = policy_ == GuardPolicy::warn;
  return supervisor_.review_bad_moment(bad);
}

std::span<const HostTensor> OptimizerStateCheck::usable_state(const Checkpoint& saved, Listener& notices) const {
  const std::string bad = policy_ == GuardPolicy::off ? "" : first_nonfinite(world_, saved.optimizer);
  if (bad.empty()) return saved.optimizer;
  notices.publish(Notice{
      .text = fmt::format("{} of checkpoint {} is NaN or infinite, so the optimizer starts anew from those weights.",
                          bad, step_name(saved.step)),
      .warning = true});
  return {};
}

}  // namespace lockstep
