#pragma once

#include <cstdint>
#include <optional>

#include "lockstep/core/config.hpp"

namespace lockstep {

/// The config's `distributed` section.
struct DistributedOptions {
  double bucket_mb = 25;
  bool bf16_gradients = false;          ///< `grad_dtype`
  std::optional<bool> shard_optimizer;  ///< None for "auto".
  double timeout_s = 300;
  int64_t check_replicas_every = 500;  ///< With 0, replicas are compared only before a save.
  int64_t audit_every = 500;           ///< 0 for never.
};

DistributedOptions read_distributed_options(const Section& section);

}  // namespace lockstep
