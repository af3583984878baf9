#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "lockstep/optimizer/options.hpp"
#include "runtime/plan/flat_layout.hpp"

namespace lockstep {

/// The tensors that descend one loss, at every so many steps. They share a count of updates.
struct Descent {
  size_t loss = 0;
  int64_t every = 1;

  bool operator==(const Descent&) const = default;
};

class Descents {
 public:
  /// Neighbouring weights of one descent.
  struct Run {
    ops::Segment weights{};
    size_t descent = 0;
  };

  Descents() = default;
  Descents(const Model& model, const FlatLayout& flat, const OptimizerOptions& options);

  /// Empty if all tensors descend one loss at every step. The step's own state then serves them all.
  const std::vector<Descent>& all() const { return all_; }
  /// Of a trained parameter, and 0 if there are none.
  size_t of(size_t parameter) const { return all_.empty() ? 0 : by_parameter_[parameter]; }
  /// A range of the dense weights, cut where the descent changes.
  std::vector<Run> runs_in(const ops::Segment& range) const;

 private:
  std::vector<Descent> all_;
  std::vector<size_t> by_parameter_;
  std::vector<Run> runs_;  ///< They cover the dense weights.
};

}  // namespace lockstep
