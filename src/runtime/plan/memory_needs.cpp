#include "runtime/plan/memory_needs.hpp"

#include <algorithm>

#include "lockstep/data/loader.hpp"
#include "lockstep/system/host_memory.hpp"

namespace lockstep {
namespace {

size_t read_ahead_bytes(const Replica& replica) {
  const Workload& workload = replica.workload;
  const int ranks = replica.topology.ranks;
  const size_t sample = replica.model.sample().bytes() + (2 * sizeof(uint64_t));
  const int64_t read = replica.reads_whole_batches() ? workload.largest_batch() : workload.largest_shard(ranks);
  // An evaluation reads ahead while training's batches wait.
  const int64_t loaders = workload.train_samples > 0 && workload.eval_samples > 0 ? 2 : 1;
  return saturating_bytes((read * Loader::ring_size * loaders) + divide_up<int64_t>(workload.probe_samples, ranks),
                          sample);
}

// Of `all` the weights' bytes. The averages share the copy of the frozen ones.
size_t saved_weight_bytes(const Replica& replica, size_t all) {
  size_t frozen = 0;
  size_t left_out = 0;
  for (const Parameter& parameter : replica.model.parameters()) {
    if (parameter.role == Role::frozen) frozen = std::min(frozen + parameter.device_bytes(), all);
    if (parameter.origin) left_out = std::min(left_out + parameter.device_bytes(), all);
  }
  return all - left_out + (replica.average.is_kept() ? all - frozen : 0);
}

}  // namespace

std::vector<MemoryPart> MemoryNeeds::parts(bool with_host) const {
  std::vector<MemoryPart> all{{"weights", weights},
                              {"gradients", gradients},
                              {"optimizer state", optimizer},
                              {"activations", activations},
                              {"input", input + (with_host ? read_ahead : 0)},
                              {"checkpoint copy", with_host ? snapshot : 0}};
  std::erase_if(all, [](const MemoryPart& part) { return part.bytes == 0; });
  return all;
}

MemoryNeeds needs_of(const CompiledModel& compiled) {
  const MemoryPlan& memory = compiled.memory();
  MemoryNeeds needs{.weights = memory.bytes(MemoryUse::weights),
                    .gradients = memory.bytes(MemoryUse::gradients),
                    .optimizer = memory.bytes(MemoryUse::optimizer_state),
                    .activations = memory.bytes(MemoryUse::activations),
                    .input = memory.bytes(MemoryUse::input),
                    .read_ahead = read_ahead_bytes(compiled.replica())};
  if (const TrainingStep* step = compiled.training()) {
    needs.snapshot = saved_weight_bytes(compiled.replica(), needs.weights) + step->optimizer_state().checkpoint_bytes();
  }
  return needs;
}

MemoryBudget::MemoryBudget(int host_ranks, const Backend& backend)
    : host_ranks_(host_ranks), host_(host_memory() / host_ranks_), device_(backend.free_memory()) {}

size_t MemoryBudget::taken_on_device(const MemoryNeeds& needs) const {
  return needs.on_device() + (device_ ? 0 : needs.read_ahead + (needs.snapshot / host_ranks_));
}

}  // namespace lockstep
