#include "runtime/plan/memory_needs.hpp"

#include <algorithm>

#include "lockstep/data/loader.hpp"
#include "lockstep/system/host_memory.hpp"
#include "runtime/optimizer/optimizer_state.hpp"

namespace lockstep {
namespace {

// It saturates, so that absurd sizes can be added up and refused.
size_t product(size_t count, size_t bytes) {
  constexpr size_t most = size_t{1} << 60U;
  return bytes > 0 && count > most / bytes ? most : count * bytes;
}

size_t floats(int64_t count) { return product(count, sizeof(float)); }

size_t read_ahead_bytes(const Model& model, const Workload& workload, const FlatLayout& flat, int ranks) {
  const size_t sample = model.sample().bytes() + (2 * sizeof(uint64_t));
  const int64_t samples = std::max({workload.train_samples, workload.eval_samples, workload.predict_samples});
  const int64_t batch = std::min(workload.global_batch, samples);
  const int64_t share = flat.groups.empty() ? share_of(batch, workload.sharding(0, ranks)).count : batch;
  // An evaluation reads ahead while training's batches wait.
  const int64_t loaders = workload.train_samples > 0 && workload.eval_samples > 0 ? 2 : 1;
  return product((share * Loader::ring_size * loaders) + divide_up<int64_t>(workload.probe_samples, ranks), sample);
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

bool expects_slices(const Workload& workload, const FlatLayout& flat, const Placing& placing, const Backend& backend) {
  return backend.is_host() && placing.ranks > 1 && placing.ranks_on_host == placing.ranks && may_slice(workload, flat);
}

MemoryNeeds needs_of(const Model& model, const Workload& workload, const FlatLayout& flat, const Placing& placing,
                     const Backend& backend) {
  MemoryNeeds needs{.weights = floats(flat.weights_end),
                    .read_ahead = read_ahead_bytes(model, workload, flat, placing.ranks),
                    .snapshot = floats(flat.weights_end)};
  if (workload.train_samples == 0) return needs;

  const size_t summed = floats(flat.summed_end);
  needs.gradients = workload.reproducible ? 3 * summed : summed;
  // A GPU's communicator keeps the narrowed copy beside them.
  if (workload.bf16_gradients && !backend.is_host()) needs.gradients += summed / 2;
  const int slices = expects_slices(workload, flat, placing, backend) ? placing.ranks : 1;
  const std::vector<UpdatedRun> runs = updated_runs(model, flat, workload.rule, {.rank = slices - 1, .ranks = slices});
  for (const UpdatedRun& run : runs) needs.gradients += run.table != nullptr ? floats(run.weights.size) : 0;
  needs.optimizer = workload.rule.moments() * floats(moment_elements(runs));
  needs.snapshot += workload.rule.moments() * floats(moment_elements(updated_runs(model, flat, workload.rule, {})));
  return needs;
}

MemoryNeeds needs_of(const Model& model, const Workload& workload, const Plans& plans, const Placing& placing,
                     const Backend& backend) {
  MemoryNeeds needs = needs_of(model, workload, plans.flat, placing, backend);
  needs.activations = plans.model_scratch_bytes() + plans.flat_scratch_bytes() + plans.probe.bytes + plans.output_bytes;
  needs.input = Feeder::copies_on(backend) * plans.input.bytes(plans.input.slots);
  return needs;
}

MemoryBudget::MemoryBudget(const Placing& placing, const Backend& backend)
    : ranks_on_host_(placing.ranks_on_host), host_(host_memory() / ranks_on_host_), device_(backend.free_memory()) {}

size_t MemoryBudget::taken_on_device(const MemoryNeeds& needs) const {
  return needs.on_device() + (device_ ? 0 : needs.read_ahead + (needs.snapshot / ranks_on_host_));
}

}  // namespace lockstep
