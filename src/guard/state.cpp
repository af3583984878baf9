#include "guard/state.hpp"

#include <nlohmann/json.hpp>

#include "lockstep/core/error.hpp"

namespace lockstep::guard {

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Moments, count, sum, squares)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(LossCurve, width, bins)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Level, loss, grad_norm)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(SpikeState, opening, recent, highest_usual_grad_norm)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(SkipState, model_faults, input_faults, recent_steps)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Block, last_step, loss, starved_steps)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(LayerHealth, layer, type, dead, units)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(ProbeSummary, step, layers, constant_output)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Stillness, grad_norm, full_rate)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(StallState, open, blocks, probes, still, warned)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Outlook, step, usual, learning, starved)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(LossAt, step, loss)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(State, step, updates, healthy_step, smooth_loss, poisoned, peak, best_eval,
                                   last_eval, curve, spike, skips, stall, outlooks, actions, further_actions)

std::string to_text(const State& state) { return nlohmann::json(state).dump(); }

State state_from(std::string_view text) {
  try {
    return nlohmann::json::parse(text).get<State>();
  } catch (const nlohmann::json::exception& error) {
    fail(ExitCode::storage,
         "the checkpoint's guard state cannot be read: {}\n  Resume with the version of lockstep that wrote it, or "
         "start again with --fresh.",
         error.what());
  }
}

}  // namespace lockstep::guard
