#include "lockstep/setup/batch_norms.hpp"

#include <algorithm>

#include "lockstep/ops/batch_norm.hpp"
#include "lockstep/setup/broadcast.hpp"
#include "lockstep/setup/summaries.hpp"

namespace lockstep {
namespace {

std::optional<std::string> norm_of_one_value_a_sample(const Model& model) {
  const Graph graph = model.build(1, Pass::train).graph;
  for (const Node& node : graph.nodes()) {
    if (dynamic_cast<const ops::BatchNorm*>(node.op.get()) == nullptr) continue;
    const Shape shape = graph.shape(node.inputs.front());
    if (element_count(shape) == shape[1]) return node.origin.layer;
  }
  return std::nullopt;
}

/// The ranks' shares of a full batch. In reproducible mode, the passes are those of a lone rank.
std::vector<int64_t> shares_of(const RunSetup& task, int ranks) {
  const int64_t batch = task.sampler.batch_size(1);
  if (task.options.train.reproducible) return {batch};
  std::vector<int64_t> shares(ranks);
  for (int rank = 0; rank < ranks; ++rank) shares[rank] = share_of(batch, {.rank = rank, .ranks = ranks}).count;
  return shares;
}

bool has_pass_of_one(const std::vector<int64_t>& shares, int64_t micro_batch) {
  return micro_batch == 1 || std::ranges::any_of(shares, [&](int64_t share) { return share % micro_batch == 1; });
}

/// The nearest below `micro_batch`, since that fits in memory, or else above. No share is 1.
int64_t better_micro_batch(const std::vector<int64_t>& shares, int64_t micro_batch) {
  for (int64_t size = micro_batch; size > 1; --size) {
    if (!has_pass_of_one(shares, size)) return size;
  }
  while (has_pass_of_one(shares, micro_batch)) ++micro_batch;
  return micro_batch;
}

void check(const RunSetup& task, int ranks, Listener& notices) {
  const std::vector<int64_t> shares = shares_of(task, ranks);
  const int64_t micro_batch = task.options.train.micro_batch.value_or(std::ranges::max(shares));
  if (!has_pass_of_one(shares, micro_batch)) return;
  const std::optional<std::string> layer = norm_of_one_value_a_sample(task.model);
  if (!layer) return;

  const bool has_share_of_one = std::ranges::count(shares, 1) > 0;
  const std::string problem = fmt::format(
      "{}: layer {} (batch_norm) needs more than 1 value per channel to train, but a pass has a share of 1 sample: "
      "{}\n  {}, or use layer_norm.",
      task.options.origin, *layer, describe_batch(task, ranks),
      has_share_of_one ? "Give each rank at least 2 samples of train.global_batch"
                       : fmt::format("Set train.micro_batch to {}", better_micro_batch(shares, micro_batch)));
  if (has_share_of_one || micro_batch == 1 || task.data.train.encoding().edition > 1) refuse("{}", problem);
  notices.publish(Notice{.text = problem, .warning = true});
}

}  // namespace

void check_batch_norms(World& world, const RunSetup& task, int ranks, Listener& notices) {
  on_leader(world, "checking the batch norms", [&] { check(task, ranks, notices); });
}

}  // namespace lockstep
