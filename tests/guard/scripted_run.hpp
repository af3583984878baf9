#pragma once

#include <cstdint>
#include <functional>
#include <limits>
#include <numbers>
#include <optional>
#include <string>
#include <vector>

#include "lockstep/guard/guards.hpp"

namespace lockstep::test {

inline constexpr double ln10 = std::numbers::ln10;
inline constexpr double not_a_number = std::numeric_limits<double>::quiet_NaN();

/// Ten balanced classes, and the layers "in" (linear), "act" (32 ReLUs) and "out" (linear).
RunFacts classifier();

/// What the model does in one step.
struct Step {
  double loss = 0.5;
  double grad_norm = 1;
  int64_t samples = 128;
  double rate_fraction = 1;
  bool starved = false;  ///< No gradient reaches the layer "in".
  bool moves = true;
  bool ruins_weights = false;
  int64_t dead_units = 0;
  bool constant_output = false;
  Diagnosis diagnosis;
  std::vector<std::optional<double>> losses;  ///< As in a report.
};

/// Drives the guards as the trainer and the device would, over steps that a test makes up.
class ScriptedRun {
 public:
  explicit ScriptedRun(const GuardOptions& options = {}, const RunFacts& facts = classifier(),
                       const Step& opening = {.loss = ln10});

  /// Runs up to step `last`, or to a rollback or a stop.
  void run_to(int64_t last, const std::function<Step(int64_t step)>& script);
  void run_to(int64_t last, const Step& each);
  /// Each event's action, cause and step: "skip overflow 7".
  std::vector<std::string> log() const;
  EndEvent conclude() const;

  Guards guards;
  GuardEvents events;
  int64_t step = 0;
  int64_t probes = 0;

 private:
  StepReport report_of(const Step& made_up) const;
  Probe probe() const;

  double base_rate_;
  Step latest_;
};

using Log = std::vector<std::string>;

/// A fixed pseudo-random number from -1 to 1.
double noise(int64_t step);

}  // namespace lockstep::test
