#pragma once

#include <cstdint>
#include <vector>

#include "lockstep/comm/link.hpp"

namespace lockstep {

/// What an estimate rests on. The all-reduce within a host counts as free.
struct ScalingModel {
  double one_rank_ms = 0;  ///< A step of the whole global batch.
  double gflops = 0;       ///< The speed of a rank that gave `one_rank_ms`; 0 if the user measured that.
  Link link;
  int64_t ranks_per_host = 1;
  std::vector<double> bucket_bytes;  ///< As they travel.
  bool overlaps = false;             ///< Whether all buckets but the last travel while the backward pass goes on.
};

struct ScalingEstimate {
  int ranks = 1;
  double compute_ms = 0;
  double all_reduce_ms = 0;  ///< Overlapped or not.
  double step_ms = 0;
  double speedup = 1;

  double efficiency() const { return speedup / ranks; }
};

/// `largest_fraction` is the part of the batch, from 0 to 1, that the busiest rank has.
ScalingEstimate estimate_step(const ScalingModel& model, int ranks, double largest_fraction);

}  // namespace lockstep
