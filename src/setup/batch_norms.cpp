#include "lockstep/setup/batch_norms.hpp"

#include <algorithm>

#include "lockstep/core/text.hpp"
#include "lockstep/ops/batch_norm.hpp"
#include "lockstep/setup/broadcast.hpp"
#include "lockstep/setup/interactions.hpp"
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

/// The ranks' shards of a full batch. In reproducible mode, the passes are those of a lone rank.
std::vector<int64_t> shards_of(const RunSetup& setup, int ranks) {
  const int64_t batch = setup.sampler.batch_size(1);
  if (setup.options.train.reproducible) return {batch};
  std::vector<int64_t> shards(ranks);
  for (int rank = 0; rank < ranks; ++rank) shards[rank] = shard_of(batch, {.rank = rank, .ranks = ranks}).count;
  return shards;
}

bool has_pass_of_one(const std::vector<int64_t>& shards, int64_t micro_batch) {
  return micro_batch == 1 || std::ranges::any_of(shards, [&](int64_t shard) { return shard % micro_batch == 1; });
}

/// The nearest below `micro_batch`, since that fits in memory, or else above. No shard is 1.
int64_t better_micro_batch(const std::vector<int64_t>& shards, int64_t micro_batch) {
  for (int64_t size = micro_batch; size > 1; --size) {
    if (!has_pass_of_one(shards, size)) return size;
  }
  while (has_pass_of_one(shards, micro_batch)) ++micro_batch;
  return micro_batch;
}

// A batch norm's statistics can be averaged over passes. Of a queue, a count or a maximum, that would make nonsense.
void refuse_split_writes(const RunSetup& setup, int ranks) {
  const std::optional<ExportedOptions>& exported = setup.options.model.exported;
  if (!exported) return;
  for (const Parameter& buffer : setup.model.parameters()) {
    if (buffer.role == Role::frozen || std::ranges::count(exported->buffers_from_batch, buffer.name) == 0) continue;
    refuse(
        "{}: forward writes to {} what depends on the batch, and there is no telling how to join what each part of a "
        "batch would write: {}\n  Train on one rank, without train.micro_batch. To keep the buffer as it is, name it "
        "in "
        "optimizer.freeze.",
        setup.options.origin, quote(buffer.name), describe_batch(setup, ranks));
  }
}

void check(const RunSetup& setup, int ranks, Listener& notices) {
  const std::vector<int64_t> shards = shards_of(setup, std::max(ranks, setup.options.train.full_ranks.value_or(0)));
  const int64_t micro_batch = setup.options.train.micro_batch.value_or(std::ranges::max(shards));
  if (shards.size() > 1 || micro_batch < shards.front()) refuse_split_writes(setup, ranks);
  if (!has_pass_of_one(shards, micro_batch)) return;
  const std::optional<std::string> layer = norm_of_one_value_a_sample(setup.model);
  if (!layer) return;

  const bool has_shard_of_one = std::ranges::count(shards, 1) > 0;
  const std::string problem = fmt::format(
      "{}: layer {} (batch_norm) needs more than 1 value per channel to train, but a pass has a shard of 1 sample: "
      "{}\n  {}, or use layer_norm.",
      setup.options.origin, *layer, describe_batch(setup, ranks),
      has_shard_of_one ? "Give each rank at least 2 samples of train.global_batch"
                       : fmt::format("Set train.micro_batch to {}", better_micro_batch(shards, micro_batch)));
  if (has_shard_of_one || micro_batch == 1 || setup.data.train.encoding().edition > 1) refuse("{}", problem);
  notices.publish(Notice{.text = problem, .warning = true});
}

}  // namespace

void check_batch_norms(World& world, const RunSetup& setup, int ranks, Listener& notices) {
  on_leader(world, "checking the batch norms", [&] { check(setup, ranks, notices); });
  warn_of_interactions(world, setup.options, setup.model, setup.workload(), ranks, notices);
}

}  // namespace lockstep
