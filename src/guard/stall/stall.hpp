#pragma once

// The loss alone cannot tell a stall from convergence or a slow start. So the guard gathers evidence over a window,
// from the gradients of every step and from probes, and acts only on a cause that it can name.

#include "guard/state.hpp"
#include "lockstep/core/step_report.hpp"
#include "lockstep/guard/guards.hpp"

namespace lockstep::guard {

inline constexpr double collapsed_fraction = 0.9;  ///< Of a layer's units, dead.
inline constexpr double worrying_fraction = 0.7;

/// For a finite step that was applied.
void record_step(Run& run, const StepReport& report, double rate_fraction);
/// After every step. Returns whether it ended a block.
bool close_block(Run& run);

ProbeSummary summarise(const Probe& probe, int64_t step);
void record_probe(Run& run, const Probe& probe);
bool probe_due(const Run& run, const Outlook& outlook, int64_t step);

/// The layer with the largest fraction of dead units, if there is any activation.
std::optional<LayerHealth> sickest_layer(const ProbeSummary& probe);
/// That layer's fraction at the last probe, or 0.
double last_dead_fraction(const State& state);
/// "31 of the 32 units of layer 2 (relu) are dead"
std::string describe(const LayerHealth& layer, const RunFacts& facts);

/// The two ends of the window, without its middle block.
struct WindowLoss {
  Moments earlier;
  Moments later;

  bool falling() const { return has_fallen(earlier, later); }
};
WindowLoss window_loss(const StallState& state);

/// The parameters that had no gradient at all in most steps of `blocks`.
std::vector<size_t> starved_parameters(std::span<const Block> blocks);

/// One of several losses, if in most steps of the window it gave most of its weights no gradient at all.
std::optional<size_t> loss_without_gradient(const Run& run);
/// Whether one of several losses has fallen to next to nothing, and stays there.
bool has_vanished(const Run& run, size_t loss);
/// Whether half of them are starved, under a loss with no level of chance. Biases alone can take such a loss far below
/// where it began, so a low one then proves nothing.
bool may_be_cut_off(const Run& run, std::span<const Block> blocks);

/// After every step that was recorded.
GuardEvents judge_updates(Run& run);
/// For a run that skips every step and is told to stop when it stalls. Nothing if no layer is mostly dead.
std::optional<GuardEvent> stop_for_dead_units(const Run& run, const ProbeSummary& probe);
/// After every probe.
GuardEvents judge_window(Run& run);

}  // namespace lockstep::guard
