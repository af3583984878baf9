#include "runtime/step/finite_checks.hpp"

#include <algorithm>
#include <array>

#include "lockstep/compile/compile.hpp"
#include "lockstep/ops/statistics.hpp"

namespace lockstep {
namespace {

// On a CPU, one more pass would cost up to 3% of a step. A bad activation spoils whole rows, so each tensor's start
// will do there.
std::vector<ops::Segment> checked_in(const Bucket& bucket, const FlatLayout& flat, const Backend& backend) {
  constexpr int64_t most_on_a_host = 16384;
  if (!backend.is_host()) return {bucket.slice};
  std::vector<ops::Segment> starts;
  for (const size_t parameter : bucket.parameters) {
    const ops::Segment& tensor = flat.segments[parameter];
    starts.push_back({.offset = tensor.offset, .size = std::min(tensor.size, most_on_a_host)});
  }
  return starts;
}

}  // namespace

FiniteChecks::FiniteChecks(const FlatLayout& flat, Address gradients, Backend& backend, Address scratch)
    : scratch_(scratch) {
  for (const Bucket& bucket : flat.buckets) {
    std::vector<Check>& checks = by_bucket_.emplace_back();
    for (const auto& [offset, size] : checked_in(bucket, flat, backend)) {
      checks.push_back({.values = gradients.after(offset),
                        .plan = compile_op(std::make_shared<ops::CheckFinite>(),
                                           {{.shape = {size}}, ops::record_type<ops::LossSums>()}, backend)});
      scratch.reserve(checks.back().plan.scratch_bytes);
    }
  }
}

void FiniteChecks::append_to(Program& program, size_t bucket, ops::LossSums* loss_sums) const {
  if (by_bucket_.empty()) return;
  for (const auto& [values, plan] : by_bucket_[bucket]) {
    program.add(plan, std::array<void*, 2>{values.get(), loss_sums}, scratch_.get());
  }
}

}  // namespace lockstep
