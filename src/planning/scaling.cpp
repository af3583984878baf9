#include "lockstep/planning/scaling.hpp"

#include <algorithm>

namespace lockstep {

ScalingEstimate estimate_step(const ScalingModel& model, int ranks, double largest_fraction) {
  constexpr double backward_fraction = 2.0 / 3;
  const auto hosts = static_cast<int>(((ranks - 1) / model.ranks_per_host) + 1);
  ScalingEstimate estimate{.ranks = ranks, .compute_ms = model.one_rank_ms * largest_fraction};
  double last_ms = 0;
  for (const double bytes : model.bucket_bytes) {
    last_ms = 1000 * model.link.all_reduce_seconds(bytes, hosts);
    estimate.all_reduce_ms += last_ms;
  }
  const double hidden_ms =
      model.overlaps ? std::min(estimate.all_reduce_ms - last_ms, backward_fraction * estimate.compute_ms) : 0;
  estimate.step_ms = estimate.compute_ms + estimate.all_reduce_ms - hidden_ms;
  estimate.speedup = model.one_rank_ms / estimate.step_ms;
  return estimate;
}

}  // namespace lockstep
