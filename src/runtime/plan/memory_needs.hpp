#pragma once

#include <optional>
#include <vector>

#include "lockstep/runtime/forecast.hpp"
#include "runtime/plan/compiled_model.hpp"

namespace lockstep {

/// In bytes, for one rank.
struct MemoryNeeds {
  size_t weights = 0;
  size_t gradients = 0;
  size_t optimizer = 0;
  size_t activations = 0;
  size_t input = 0;
  // The rest is host memory, whatever the device.
  size_t read_ahead = 0;
  size_t snapshot = 0;  ///< The leader's copy of the weights and the optimizer's state, while it saves them.

  size_t on_device() const { return weights + gradients + optimizer + activations + input; }
  /// Those that are not 0.
  std::vector<MemoryPart> parts(bool with_host) const;
};

/// What `compiled` has declared so far, and what a run keeps on the host beside that.
MemoryNeeds needs_of(const CompiledModel& compiled);

/// What there is for one rank.
class MemoryBudget {
 public:
  MemoryBudget(int host_ranks, const Backend& backend);

  size_t on_host() const { return host_; }
  size_t on_device() const { return device_.value_or(host_); }
  /// What `needs` takes of that, with this rank's part of the leader's snapshot.
  size_t taken_on_device(const MemoryNeeds& needs) const;
  bool holds(const MemoryNeeds& needs) const { return taken_on_device(needs) <= on_device(); }

 private:
  size_t host_ranks_;
  size_t host_;
  std::optional<size_t> device_;
};

}  // namespace lockstep
