#include "lockstep/setup/interactions.hpp"

#include <algorithm>

#include "lockstep/core/text.hpp"
#include "lockstep/ops/batch_norm.hpp"
#include "lockstep/setup/broadcast.hpp"

namespace lockstep {
namespace {

/// One kind of pass that a workload runs.
struct Sweep {
  Pass pass;
  int64_t samples;
  std::string_view differing;
};

std::string place_of(const Origin& origin) {
  const bool names_line = origin.source.empty() || origin.type.ends_with(origin.source);
  return fmt::format("{} ({}{})", origin.layer, origin.type, names_line ? "" : " at " + origin.source);
}

std::string advice_for(const Workload& workload, int ranks) {
  if (workload.full_ranks > 0) {
    return fmt::format(
        "The run keeps its passes from {} ranks. For the whole batch's, run on 1 rank, and set "
        "train.micro_batch to train.global_batch.",
        workload.full_ranks);
  }
  std::string advice =
      ranks == 1 || workload.reproducible ? "For the whole batch's, " : "For the whole batch's, run on 1 rank";
  if (workload.reproducible) return advice + "set train.micro_batch to train.global_batch.";
  if (workload.micro_batch) advice += ranks == 1 ? "remove train.micro_batch" : " without train.micro_batch";
  if (ranks > 1) advice += ". For the same results on any number of ranks, set train.reproducible";
  return advice + ".";
}

bool trains_batch_norm(const Model& model) {
  const Graph graph = model.build(2, Pass::train).graph;
  return std::ranges::any_of(graph.nodes(), [](const Node& node) { return node.op->kind() == ops::BatchNorm::name; });
}

std::optional<Notice> describe_interaction(const Model& model, const Workload& workload, int ranks,
                                           const Sweep& sweep) {
  const int64_t batch = std::min(workload.global_batch, sweep.samples);
  const int64_t shard = shard_of(batch, workload.sharding(0, ranks)).count;
  const int64_t in_a_pass = std::min(shard, workload.micro_batch.value_or(shard));
  if (in_a_pass == batch) return std::nullopt;
  const std::optional<Interaction> interaction = model.find_interaction(sweep.pass);
  if (interaction) {
    return Notice{
        .text = fmt::format(
            "the samples of a batch interact, but each batch of {} is split into passes of at most {}: {} {}\n"
            "  Each pass runs the model on its own samples alone, as under DDP. So {} will differ from the whole "
            "batch's, and change with the split.\n  {}",
            batch, in_a_pass, place_of(interaction->origin), interaction->what, sweep.differing,
            advice_for(workload, ranks)),
        .warning = true};
  }
  if (sweep.pass != Pass::train || !trains_batch_norm(model)) return std::nullopt;
  // That is how such models are usually trained, so it is no warning.
  return Notice{.text = fmt::format("Batch norm normalises over each pass of at most {}, as under DDP, and not over "
                                    "the batch of {}. So the results change with the split.",
                                    count_of(in_a_pass, "sample"), batch)};
}

}  // namespace

bool samples_interact(const RunOptions& options, const Model& model) {
  return trains_batch_norm(model) || (options.model.exported && model.find_interaction(Pass::train));
}

void warn_of_interactions(World& world, const RunOptions& options, const Model& model, const Workload& workload,
                          int ranks, Listener& notices) {
  if (!options.model.exported) return;
  on_leader(world, "checking whether samples interact", [&] {
    for (const Sweep& sweep : {Sweep{Pass::train, workload.train_samples, "the losses and the gradients"},
                               Sweep{Pass::evaluate, workload.eval_samples, "the evaluation's scores"},
                               Sweep{Pass::predict, workload.predict_samples, "the predictions"}}) {
      const std::optional<Notice> notice = describe_interaction(model, workload, ranks, sweep);
      if (notice) notices.publish(*notice);
      if (notice && notice->warning) return;
    }
  });
}

}  // namespace lockstep
