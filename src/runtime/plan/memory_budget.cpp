#include "runtime/plan/memory_budget.hpp"

#include <algorithm>
#include <array>

#include "lockstep/core/text.hpp"
#include "lockstep/data/loader.hpp"
#include "runtime/plan/memory_needs.hpp"
#include "runtime/plan/micro_batches.hpp"

namespace lockstep {
namespace {

std::string largest_tensors(const Model& model) {
  constexpr size_t most_named = 3;
  const auto bytes_of = [](const Parameter* tensor) { return tensor->device_bytes(); };
  std::vector<const Parameter*> tensors;
  for (const Parameter& parameter : model.parameters()) tensors.push_back(&parameter);
  std::ranges::stable_sort(tensors, std::greater(), bytes_of);
  std::vector<std::string> named;
  for (const Parameter* tensor : std::span(tensors).first(std::min(most_named, tensors.size()))) {
    named.push_back(fmt::format("{} {} ({})", tensor->name, to_string(tensor->shape), format_bytes(bytes_of(tensor))));
  }
  return fmt::format("The largest {} {}.", named.size() == 1 ? "tensor is" : "tensors are", join_words(named));
}

/// Compiles a model for this rank, and holds it against the rank's memory.
class Fitter {
 public:
  Fitter(const Model& model, const Workload& workload, const Topology& topology, Backend& backend)
      : model_(model),
        workload_(workload),
        topology_(topology),
        backend_(backend),
        budget_(topology.host_ranks, backend),
        flat_(lay_out(model, workload)) {}

  /// Null if it does not fit.
  std::unique_ptr<CompiledModel> try_to_fit(const Workload& workload, MakeExchange exchange) const {
    std::unique_ptr<CompiledModel> compiled = declare(workload, exchange);
    if (!holds(*compiled)) return nullptr;
    compiled->compile(backend_);
    return holds(*compiled) ? std::move(compiled) : nullptr;
  }

  std::unique_ptr<CompiledModel> fit_or_refuse(MakeExchange exchange) const {
    // First what no micro-batch changes, so that no library is asked to prepare an absurd model.
    std::unique_ptr<CompiledModel> compiled = declare(workload_, exchange);
    if (!holds(*compiled)) refuse_needs(*compiled, largest_tensors(model_) + " Make the model smaller.");
    compiled->compile(backend_);
    if (!holds(*compiled)) refuse_needs(*compiled, advise_micro_batch(*compiled, exchange));
    return compiled;
  }

 private:
  bool holds(const CompiledModel& compiled) const { return budget_.holds(needs_of(compiled)); }

  std::unique_ptr<CompiledModel> declare(const Workload& workload, MakeExchange exchange) const {
    auto compiled = std::make_unique<CompiledModel>(model_, flat_, workload, topology_, exchange);
    const int64_t samples = workload.largest_shard(topology_.ranks);
    if (needs_of(*compiled).read_ahead > budget_.on_host()) {
      refuse(
          "the plan does not fit in memory: a rank has {}, too little to read ahead {} batches of {}\n"
          "  Make train.global_batch smaller.",
          format_bytes(budget_.on_host()), Loader::ring_size, count_of(samples, "sample"));
    }
    check_micro_batches(workload, samples);
    return compiled;
  }

  std::string advise_micro_batch(const CompiledModel& too_large, MakeExchange exchange) const {
    const int64_t least = check_micro_batches(workload_, workload_.largest_shard(topology_.ranks));
    Workload smaller = workload_;
    for (auto size = too_large.passes().most_samples() / 2; size >= least; size /= 2) {
      smaller.micro_batch = size;
      if (!try_to_fit(smaller, exchange)) continue;
      return fmt::format("It fits with --set train.micro_batch={}, which leaves the global batch as it is.", size);
    }
    if (model_.sample().is_uneven()) {
      return "No micro_batch fits, since a pass must hold the longest sample. Lower the data's \"context\", or make "
             "the model smaller.";
    }
    return "No micro_batch fits. Make the model or train.global_batch smaller.";
  }

  [[noreturn]] void refuse_needs(const CompiledModel& compiled, std::string advice) const {
    MemoryNeeds needs = needs_of(compiled);
    const size_t taken = budget_.taken_on_device(needs);
    needs.snapshot /= topology_.host_ranks;
    std::vector<MemoryPart> parts = needs.parts(backend_.is_host());
    std::ranges::stable_sort(parts, std::greater(), &MemoryPart::bytes);
    std::vector<std::string> words;
    words.reserve(parts.size());
    for (const auto& [name, bytes] : parts) words.push_back(fmt::format("{} of {}", format_bytes(bytes), name));

    const bool has_neighbours = topology_.host_ranks > 1;
    const std::string sharers =
        backend_.is_host() && has_neighbours ? fmt::format(", as one of {} on its host", topology_.host_ranks) : "";
    if (has_neighbours && needs.optimizer > 0 && !workload_.shard_optimizer.value_or(true)) {
      advice += "\n  \"distributed.shard_optimizer\" is false, so each rank keeps all of the optimizer's state.";
    }
    refuse("the plan does not fit in {}: a rank needs {}, and has {}{}\n  That is {}.\n  {}",
           backend_.is_host() ? "memory" : "GPU memory", format_bytes(taken), format_bytes(budget_.on_device()),
           sharers, join_words(words), advice);
  }

  const Model& model_;
  const Workload& workload_;
  Topology topology_;
  Backend& backend_;
  MemoryBudget budget_;
  FlatLayout flat_;
};

}  // namespace

std::unique_ptr<CompiledModel> compile_within_memory(const Model& model, const Workload& workload, World& world,
                                                     Backend& backend) {
  constexpr std::string_view purpose = "compiling the model";
  const Topology topology = topology_of(world);
  const ExchangeChoice choice = choose_exchange(workload, topology, backend);
  std::unique_ptr<CompiledModel> compiled;
  if (choice.if_short_of_memory != nullptr) {
    world.together(
        purpose, [&] { compiled = Fitter(model, workload, topology, backend).try_to_fit(workload, choice.preferred); });
    // Ranks may differ in their free memory, but must exchange alike.
    std::array misfits{compiled ? 0.0 : 1.0};
    world.sum(misfits, "choosing whether to shard the optimizer");
    if (misfits[0] == 0) return compiled;
    compiled.reset();
  }
  const MakeExchange exchange = choice.if_short_of_memory != nullptr ? choice.if_short_of_memory : choice.preferred;
  world.together(purpose, [&] { compiled = Fitter(model, workload, topology, backend).fit_or_refuse(exchange); });
  return compiled;
}

}  // namespace lockstep
