#include "guard/verdict/several_losses.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "guard/stall/stall.hpp"
#include "lockstep/core/text.hpp"

namespace lockstep::guard {

Verdict verdict_on_several_losses(const Run& run, const Ending& ending) {
  if (run.blown_up(ending.last.mean())) return Verdict::diverged;
  return loss_without_gradient(run) ? Verdict::stalled : Verdict::undecided;
}

std::string figures_of_several_losses(const Run& run) {
  const std::vector<LossHistory>& histories = run.state.losses;
  std::string text;
  for (size_t loss = 0; loss < std::min(histories.size(), run.facts.losses.size()); ++loss) {
    const Moments last = ending_of(histories[loss].curve).last;
    const std::string name = quote(run.facts.losses[loss]);
    if (last.count == 0) {
      text += fmt::format("The loss {} never had a target. ", name);
      continue;
    }
    text += fmt::format("The loss {} began at {:.4g} and averaged {:.4g} over its last {}{}. ", name,
                        histories[loss].first, last.mean(), count_of(last.count, "step"),
                        has_vanished(run, loss) ? ": if it is a critic's, the critic has won" : "");
  }
  if (const std::optional<size_t> loss = loss_without_gradient(run)) {
    text += fmt::format("Most weights get no gradient from {}. ", quote(run.facts.losses[*loss]));
  }
  return text +
         "Losses that may pull against each other do not show whether a model is good: look at what it predicts.";
}

}  // namespace lockstep::guard
