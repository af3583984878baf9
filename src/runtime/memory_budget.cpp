#include "runtime/memory_budget.hpp"

#include <unistd.h>

#include <algorithm>
#include <fstream>

#include "lockstep/core/text.hpp"
#include "lockstep/data/loader.hpp"
#include "runtime/feeder.hpp"

namespace lockstep {
namespace {

// A step is laid out in full, so its size grows with its micro-batches.
constexpr int64_t max_micro_batches = 1 << 16;

struct MemoryNeeds {
  size_t weights = 0;
  size_t gradients = 0;
  size_t optimizer = 0;
  size_t activations = 0;
  size_t input = 0;

  size_t total() const { return weights + gradients + optimizer + activations + input; }
};

MemoryNeeds needs_of_parameters(int64_t elements, const Workload& workload) {
  const size_t flat = elements * sizeof(float);
  if (workload.train_samples == 0) return {.weights = flat};
  return {.weights = flat,
          .gradients = flat + (workload.reproducible ? elements * sizeof(int64_t) : 0),
          .optimizer = workload.rule.moments() * flat};
}

MemoryNeeds needs_of(const Plans& plans, const Workload& workload, const Backend& backend) {
  MemoryNeeds needs = needs_of_parameters(plans.flat.elements, workload);
  if (!plans.accumulate.empty()) needs.gradients += needs.weights;
  // A GPU's communicator keeps the narrowed copy beside them.
  if (workload.bf16_gradients && workload.train_samples > 0 && !backend.is_host()) needs.gradients += needs.weights / 2;
  needs.activations = plans.model_scratch_bytes() + plans.flat_scratch_bytes() + plans.probe_bytes;
  needs.input = Feeder::copies_on(backend) * plans.input.bytes(plans.input.slots);
  return needs;
}

// The machine's memory, or the container's limit if that is lower.
size_t host_memory() {
  auto bytes = static_cast<size_t>(::sysconf(_SC_PHYS_PAGES) * ::sysconf(_SC_PAGE_SIZE));
  for (const char* file : {"/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes"}) {
    if (size_t limit = 0; std::ifstream(file) >> limit) bytes = std::min(bytes, limit);
  }
  return bytes;
}

[[noreturn]] void refuse_needs(const MemoryNeeds& needs, size_t budget, const Backend& backend,
                               const std::string& advice) {
  std::vector<std::string> parts;
  for (const auto& [name, bytes] : {std::pair{"weights", needs.weights},
                                    {"gradients", needs.gradients},
                                    {"optimizer state", needs.optimizer},
                                    {"activations", needs.activations},
                                    {"input", needs.input}}) {
    if (bytes > 0) parts.push_back(fmt::format("{} of {}", format_bytes(bytes), name));
  }
  refuse("the plan does not fit in {0}: a rank needs {1}, and has {2}\n  That is {3}.\n  {4}",
         backend.is_host() ? "memory" : "GPU memory", format_bytes(needs.total()), format_bytes(budget),
         join_words(parts), advice);
}

// The batches that are read ahead lie in host memory, whole, whatever the device and the micro-batch.
size_t check_read_ahead(const Model& model, int64_t share, size_t host_budget) {
  const size_t sample = model.input().bytes() + model.target().bytes() + (2 * sizeof(uint64_t));
  const double bytes = static_cast<double>(sample) * static_cast<double>(share * Loader::ring_size);
  if (bytes > static_cast<double>(host_budget)) {
    refuse(
        "the plan does not fit in memory: a rank has {}, too little to read ahead {} batches of {}\n"
        "  Make train.global_batch smaller.",
        format_bytes(host_budget), Loader::ring_size, count_of(share, "sample"));
  }
  return static_cast<size_t>(bytes);
}

}  // namespace

Plans compile_within_memory(const Model& model, const Workload& workload, const World& world, Backend& backend) {
  const int64_t batch = std::min(workload.global_batch, std::max(workload.train_samples, workload.eval_samples));
  const int64_t share = share_of(batch, workload.sharding(0, world.size())).count;
  const size_t host_budget = host_memory() / world.host_size();
  const size_t read_ahead = check_read_ahead(model, share, host_budget);
  const size_t budget = backend.free_memory().value_or(host_budget - read_ahead);
  const int64_t least_micro_batch = divide_up(share, max_micro_batches);
  if (workload.micro_batch.value_or(share) < least_micro_batch) {
    refuse("a rank can take at most {} micro-batches in a step\n  Raise train.micro_batch to {}.", max_micro_batches,
           least_micro_batch);
  }

  // First what no batch size changes, so that no library is asked to prepare an absurd model.
  const MemoryNeeds least = needs_of_parameters(model.parameter_count(), workload);
  if (least.total() > budget) refuse_needs(least, budget, backend, "Make the model smaller.");

  Plans plans = compile_plans(model, workload, world, backend);
  const MemoryNeeds needs = needs_of(plans, workload, backend);
  if (needs.total() <= budget) return plans;

  Workload smaller = workload;
  for (auto size = static_cast<int64_t>(plans.input.slot_samples / 2); size >= least_micro_batch; size /= 2) {
    smaller.micro_batch = size;
    if (needs_of(compile_plans(model, smaller, world, backend), smaller, backend).total() <= budget) {
      refuse_needs(
          needs, budget, backend,
          fmt::format("It fits with --set train.micro_batch={}, which leaves the global batch as it is.", size));
    }
  }
  refuse_needs(needs, budget, backend, "No micro_batch fits. Make the model or train.global_batch smaller.");
}

}  // namespace lockstep
