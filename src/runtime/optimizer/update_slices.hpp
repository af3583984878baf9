#pragma once

#include <span>
#include <vector>

#include "lockstep/optimizer/options.hpp"
#include "runtime/plan/flat_layout.hpp"

namespace lockstep {

/// A trained tensor, or the part of it that this rank updates.
struct UpdateSlice {
  size_t parameter = 0;
  ops::Segment weights{};
  int64_t state_offset = 0;  ///< In each state of its group.
};

/// A large embedding table. Every rank updates it, since only a few rows of its gradient travel.
struct TableSlice : UpdateSlice {
  const SparseTable* table = nullptr;
  /// A step leaves the other rows as they are, so `weights` are the gathered rows. Otherwise it is the whole table.
  bool only_batch_rows = false;
};

/// What this rank updates of one group.
struct GroupSlices {
  const ParameterGroup* group = nullptr;
  std::vector<size_t> parameters;  ///< All that the group trains, on any rank.
  std::vector<UpdateSlice> dense;
  std::vector<TableSlice> tables;
  int64_t state_elements = 0;  ///< The size of each of the optimizer's states.
};

/// For each group in turn. `owned` are the ranges of the dense weights that this rank updates.
std::vector<GroupSlices> slice_groups(const Model& model, const FlatLayout& flat, const OptimizerOptions& options,
                                      std::span<const ops::Segment> owned);

inline double weight_decay_of(const Parameter& parameter, const ParameterGroup& group) {
  return parameter.decays ? group.optimizer.weight_decay : 0;
}

}  // namespace lockstep
