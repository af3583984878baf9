#pragma once

#include <vector>

#include "runtime/plan/replica.hpp"

namespace lockstep {

/// Some of one rank's micro-batches in a full step: one for each plan that it runs. They are positions in its shard.
using AuditedShare = std::vector<Shard>;

/// What every rank computes in an audit: rank 0's share, and the last working rank's if its passes have other sizes.
/// All lie within rank 0's shard, which is the largest. Empty for a run without audits.
std::vector<AuditedShare> audited_shares(const Replica& replica, bool accumulates_in_place);

}  // namespace lockstep
