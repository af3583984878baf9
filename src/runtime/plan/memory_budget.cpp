#include "runtime/plan/memory_budget.hpp"

#include <algorithm>

#include "lockstep/core/text.hpp"
#include "lockstep/data/loader.hpp"
#include "runtime/plan/memory_needs.hpp"

namespace lockstep {
namespace {

// A step is laid out in full, so its size grows with its micro-batches.
constexpr int64_t max_micro_batches = 1 << 16;

std::string largest_tensors(const Model& model) {
  constexpr size_t most_named = 3;
  const auto bytes_of = [](const Parameter* tensor) { return TensorType{tensor->shape}.bytes(); };
  std::vector<const Parameter*> tensors;
  for (const Parameter& parameter : model.parameters()) tensors.push_back(&parameter);
  std::ranges::stable_sort(tensors, std::greater(), bytes_of);
  std::vector<std::string> named;
  for (const Parameter* tensor : std::span(tensors).first(std::min(most_named, tensors.size()))) {
    named.push_back(fmt::format("{} {} ({})", tensor->name, to_string(tensor->shape), format_bytes(bytes_of(tensor))));
  }
  return fmt::format("The largest {} {}.", named.size() == 1 ? "tensor is" : "tensors are", join_words(named));
}

[[noreturn]] void refuse_needs(MemoryNeeds needs, const MemoryBudget& budget, const Placing& placing,
                               const Backend& backend, const std::string& advice) {
  const size_t taken = budget.taken_on_device(needs);
  needs.snapshot /= placing.ranks_on_host;
  std::vector<MemoryPart> parts = needs.parts(backend.is_host());
  std::ranges::stable_sort(parts, std::greater(), &MemoryPart::bytes);
  std::vector<std::string> words;
  words.reserve(parts.size());
  for (const auto& [name, bytes] : parts) words.push_back(fmt::format("{} of {}", format_bytes(bytes), name));
  const std::string sharers = backend.is_host() && placing.ranks_on_host > 1
                                  ? fmt::format(", as one of {} on its host", placing.ranks_on_host)
                                  : "";
  refuse("the plan does not fit in {}: a rank needs {}, and has {}{}\n  That is {}.\n  {}",
         backend.is_host() ? "memory" : "GPU memory", format_bytes(taken), format_bytes(budget.on_device()), sharers,
         join_words(words), advice);
}

}  // namespace

int64_t check_micro_batches(const Workload& workload, int64_t share) {
  const int64_t least = divide_up(share, max_micro_batches);
  if (workload.micro_batch.value_or(share) < least) {
    refuse("a rank can take at most {} micro-batches in a step\n  Raise train.micro_batch to {}.", max_micro_batches,
           least);
  }
  return least;
}

Plans compile_within_memory(const Model& model, const Workload& workload, const World& world, Backend& backend) {
  const Placing placing{.ranks = world.size(), .ranks_on_host = world.host_size()};
  const MemoryBudget budget(placing, backend);
  const int64_t samples = std::max({workload.train_samples, workload.eval_samples, workload.predict_samples});
  const int64_t share = share_of(std::min(workload.global_batch, samples), workload.sharding(0, world.size())).count;

  // First what no micro-batch changes, so that no library is asked to prepare an absurd model.
  const MemoryNeeds least = needs_of(model, workload, lay_out(model, workload), placing, backend);
  if (least.read_ahead > budget.on_host()) {
    refuse(
        "the plan does not fit in memory: a rank has {}, too little to read ahead {} batches of {}\n"
        "  Make train.global_batch smaller.",
        format_bytes(budget.on_host()), Loader::ring_size, count_of(share, "sample"));
  }
  const int64_t least_micro_batch = check_micro_batches(workload, share);
  if (!budget.holds(least))
    refuse_needs(least, budget, placing, backend, largest_tensors(model) + " Make the model smaller.");

  const Sharding sharding = workload.sharding(world.rank(), world.size());
  Plans plans = compile_plans(model, workload, sharding, backend);
  const MemoryNeeds needs = needs_of(model, workload, plans, placing, backend);
  if (budget.holds(needs)) return plans;

  Workload smaller = workload;
  for (auto size = static_cast<int64_t>(plans.input.slot_samples / 2); size >= least_micro_batch; size /= 2) {
    smaller.micro_batch = size;
    const Plans trial = compile_plans(model, smaller, smaller.sharding(world.rank(), world.size()), backend);
    if (budget.holds(needs_of(model, smaller, trial, placing, backend))) {
      refuse_needs(
          needs, budget, placing, backend,
          fmt::format("It fits with --set train.micro_batch={}, which leaves the global batch as it is.", size));
    }
  }
  refuse_needs(needs, budget, placing, backend, "No micro_batch fits. Make the model or train.global_batch smaller.");
}

}  // namespace lockstep
