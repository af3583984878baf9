#pragma once

#include <cstdint>
#include <optional>
#include <set>
#include <span>

#include "lockstep/checkpoint/checkpoint_store.hpp"

namespace lockstep {

struct Retention {
  int64_t keep = 1;
  int64_t oldest_needed = 0;            ///< The earliest step that a rollback may still have to reach.
  std::optional<int64_t> audited_step;  ///< Where the next audit sends the run, if it finds a fault.
  TargetRule is_target = is_marked_target;
};

/// The steps that pruning must leave. `checkpoints` are newest first; their tensors are not looked at.
std::set<int64_t> steps_to_keep(std::span<const Checkpoint> checkpoints, const Retention& retention);

}  // namespace lockstep
