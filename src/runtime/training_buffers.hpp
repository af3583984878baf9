#pragma once

#include <optional>

#include "runtime/resources.hpp"

namespace lockstep {

/// The memory that only training needs, and the all-reduces over it.
struct TrainingBuffers {
  /// Collective.
  explicit TrainingBuffers(Resources& resources);

  ParameterStore gradients;
  std::optional<ParameterStore> accumulator;  ///< The sum over a step's earlier micro-batches.
  std::unique_ptr<Buffer> fixed_point_sums;
  std::vector<ParameterStore> moments;
  std::unique_ptr<Buffer> flat_scratch;
  std::unique_ptr<Buffer> record_memory;
  Records records;  ///< Addresses on the device.

  std::vector<Reduction> bucket_reductions;
  Reduction record_reduction;
  Reduction effect_reduction;
};

}  // namespace lockstep
