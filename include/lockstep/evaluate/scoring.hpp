#pragma once

#include <functional>
#include <optional>

#include "lockstep/core/events.hpp"
#include "lockstep/data/dataset.hpp"
#include "lockstep/runtime/runtime.hpp"

namespace lockstep {

/// Works out a model's loss and metrics. It warns once of samples that it leaves out, and once of a loss that is not
/// finite.
class Scorer {
 public:
  Scorer(World& world, Runtime& runtime, Listener& notices) : world_(world), runtime_(runtime), notices_(notices) {}

  /// Collective. None if `wants_stop` came true on some rank while there was still much to do.
  std::optional<EvalEvent> score(const Dataset& data, int64_t step, const std::function<bool()>& wants_stop = {});

 private:
  void warn_once(bool& has_warned, const std::string& text);

  World& world_;
  Runtime& runtime_;
  Listener& notices_;
  bool warned_of_samples_ = false;
  bool warned_of_loss_ = false;
};

}  // namespace lockstep
