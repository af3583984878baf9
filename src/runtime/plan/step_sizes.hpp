#pragma once

// The sizes of a run's passes. They follow from the data and the config alone, so a step has the same ones after a
// resume, and in reproducible mode on any number of ranks.

#include <optional>
#include <span>
#include <vector>

#include "lockstep/runtime/forecast.hpp"
#include "runtime/plan/pass_sizes.hpp"
#include "runtime/plan/replica.hpp"

namespace lockstep {

/// Of this rank's passes in each training step. Each takes the least that holds it, except in a step that is captured:
/// all ranks must replay the same capture, so they all take the size that the neediest takes.
class StepSizes {
 public:
  StepSizes() = default;
  StepSizes(const Replica& replica, bool on_host);

  /// With samples of uneven length, only a step of one pass on each rank is: several would have too many combinations
  /// of sizes.
  bool is_captured(int64_t global_samples) const { return captures_ && global_samples == full_batch(); }
  /// In a step of several, each but the last is captured by itself. The last starts the all-reduces. In reproducible
  /// mode none is, since each has a place of its own for its loss.
  bool captures_passes() const { return captures_passes_; }
  /// For each of this rank's micro-batches, the sizes that it may take.
  std::vector<std::vector<PassSize>> choices(int64_t global_samples) const;
  /// Those of one with so many samples, on any rank.
  std::vector<PassSize> choices(int64_t global_samples, int64_t samples) const;
  /// A step has a program for each of these. It is the size of its last pass, but for the number of samples.
  std::vector<PassSize> variants(int64_t global_samples) const;
  /// Writes the size of each of the `parts` of this rank's shard, and returns the step's variant.
  PassSize choose(const Batch& shard, std::span<const Shard> parts, std::span<PassSize> sizes) const;

  /// For samples of uneven length.
  const std::optional<PaddingForecast>& padding() const { return padding_; }

 private:
  int64_t full_batch() const { return replica_->workload.full_batch(); }
  bool shares_size(int64_t global_samples) const { return padding_ && is_captured(global_samples); }

  const Replica* replica_ = nullptr;
  bool captures_ = false;
  bool captures_passes_ = false;
  PassSizes sizes_;
  std::optional<PaddingForecast> padding_;
};

/// For an evaluation or a prediction, which takes so many samples in their order.
PassSizes forward_sizes(const Replica& replica, int64_t samples, const LengthAt& length_at);

/// What a pass over these samples needs.
PassSize room_for(const Batch& samples, const Model& model);
/// With no filler, which would count in statistics. Only where no token has a target is one scored all the same.
PassSize exact_size(std::span<const SampleLength> samples, const Model& model);

}  // namespace lockstep
