#include <memory>
#include <utility>

#include "lockstep/core/config.hpp"
#include "lockstep/optimizer/optimizer.hpp"

namespace lockstep {
namespace {

Optimizer read_either_adam(const Section& section, bool decoupled_weight_decay, double usual_decay) {
  const std::vector<double> betas = section.numbers(
      "betas", {.help = "the moments' decay", .fallback = {{0.9, 0.999}}, .length = 2, .min = 0, .below = 1});
  const ops::AdamOptions adam{
      .beta1 = betas[0],
      .beta2 = betas[1],
      // It must be a normal float, or a weight with no gradient would become 0 / 0.
      .eps = section.number("eps", {.help = "added to the denominator", .fallback = 1e-8, .min = 1e-37}),
      .decoupled_weight_decay = decoupled_weight_decay};
  return {
      .update = [adam](ops::UpdateScope scope) { return std::make_shared<ops::AdamUpdate>(std::move(scope), adam); },
      .state = {"exp_avg", "exp_avg_sq"},
      .weight_decay = section.number("weight_decay", {.help = "the pull to 0", .fallback = usual_decay, .min = 0}),
      .counts_steps = true,
      .adaptive = true};
}

}  // namespace

Optimizer read_adam(const Section& section) { return read_either_adam(section, /*decoupled_weight_decay=*/false, 0); }

Optimizer read_adamw(const Section& section) {
  return read_either_adam(section, /*decoupled_weight_decay=*/true, 0.01);
}

}  // namespace lockstep
