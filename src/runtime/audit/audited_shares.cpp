#include "runtime/audit/audited_shares.hpp"

#include <algorithm>

#include "runtime/plan/micro_batches.hpp"

namespace lockstep {
namespace {

// The first writes the gradients, the second adds to them, and the last may be smaller.
AuditedShare one_for_each_plan(const std::vector<Shard>& parts) {
  AuditedShare share(parts.begin(), parts.begin() + std::min<int64_t>(std::ssize(parts), 2));
  if (parts.back().count != share.back().count) share.push_back(parts.back());
  return share;
}

}  // namespace

std::vector<AuditedShare> audited_shares(const Replica& replica, bool accumulates_in_place) {
  const Workload& workload = replica.workload;
  const int ranks = replica.topology.ranks;
  if (!workload.has_audits(ranks)) return {};
  const auto parts_of = [&](int rank) {
    return training_parts(workload, shard_of(workload.full_batch(), workload.sharding(rank, ranks)).count,
                          workload.full_batch());
  };
  int last = ranks - 1;
  while (parts_of(last).empty()) --last;

  std::vector<AuditedShare> shares{{parts_of(0).front()}, {parts_of(last).back()}};
  if (accumulates_in_place) shares = {one_for_each_plan(parts_of(0)), one_for_each_plan(parts_of(last))};
  if (std::ranges::equal(shares[0], shares[1], {}, &Shard::count, &Shard::count)) shares.pop_back();
  return shares;
}

}  // namespace lockstep
