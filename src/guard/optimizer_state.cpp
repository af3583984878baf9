#include "guard/optimizer_state.hpp"

#include <fmt/core.h>

#include "guard/response.hpp"

namespace lockstep::guard {

GuardEvents answer_bad_optimizer_state(const Run& run, const std::string& tensor) {
  constexpr std::string_view advice = "See that the inputs and targets are normalised, or set train.clip_grad_norm.";
  const GuardEvent finding{
      .step = run.state.step,
      .guard = GuardKind::nonfinite,
      .cause = "overflow",
      .message =
          fmt::format("after step {}, the optimizer's state {} is NaN or infinite, so those weights cannot learn.",
                      run.state.step, tensor),
      .tensor = tensor};
  if (run.options.nonfinite == GuardPolicy::off || run.state.poisoned) return {};
  if (run.options.nonfinite == GuardPolicy::warn) return {warn(finding, advice)};
  if (run.options.nonfinite == GuardPolicy::stop) return {stop_as_told(finding, advice)};
  if (run.state.spike.opening.grad_norm > Guards::overflowing_gradient) {
    return {stop(finding, "the gradient was too large on the initial weights, so the learning rate is not to blame",
                 advice)};
  }
  return {roll_back(run, finding, advice)};
}

}  // namespace lockstep::guard
