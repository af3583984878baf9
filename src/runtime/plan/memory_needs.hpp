#pragma once

#include "lockstep/runtime/forecast.hpp"
#include "runtime/plan/plans.hpp"

namespace lockstep {

/// The ranks that memory is planned for.
struct Placing {
  int ranks = 1;
  int ranks_on_host = 1;
};

/// In bytes, for one rank.
struct MemoryNeeds {
  size_t weights = 0;
  size_t gradients = 0;
  size_t optimizer = 0;
  size_t activations = 0;
  size_t input = 0;
  // The rest is host memory, whatever the device.
  size_t read_ahead = 0;
  size_t snapshot = 0;  ///< The leader's copy of the weights and the moments, while it saves them.

  size_t on_device() const { return weights + gradients + optimizer + activations + input; }
  /// Those that are not 0.
  std::vector<MemoryPart> parts(bool with_host) const;
};

bool expects_slices(const Workload& workload, const FlatLayout& flat, const Placing& placing, const Backend& backend);

/// All that is known before anything is compiled.
MemoryNeeds needs_of(const Model& model, const Workload& workload, const FlatLayout& flat, const Placing& placing,
                     const Backend& backend);
MemoryNeeds needs_of(const Model& model, const Workload& workload, const Plans& plans, const Placing& placing,
                     const Backend& backend);

/// What there is for one rank.
class MemoryBudget {
 public:
  MemoryBudget(const Placing& placing, const Backend& backend);

  size_t on_host() const { return host_; }
  size_t on_device() const { return device_.value_or(host_); }
  /// What `needs` takes of that, with this rank's share of the leader's snapshot.
  size_t taken_on_device(const MemoryNeeds& needs) const;
  bool holds(const MemoryNeeds& needs) const { return taken_on_device(needs) <= on_device(); }

 private:
  size_t ranks_on_host_;
  size_t host_;
  std::optional<size_t> device_;
};

}  // namespace lockstep
