#include "lockstep/runtime/audit_passes.hpp"

#include <gnu/libc-version.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>

#include "lockstep/core/hash.hpp"
#include "lockstep/system/host_memory.hpp"
#include "runtime/audit/gradient_fault.hpp"
#include "runtime/audit/host_mirror.hpp"
#include "runtime/audit/jitter.hpp"
#include "runtime/sparse_embedding/id_numbering.hpp"
#include "runtime/step/step_context.hpp"

namespace lockstep {
namespace {

// The reference's plain loops take some seconds for this.
constexpr double most_reference_flops = 5e9;

size_t most_reference_bytes() { return std::min(size_t{1} << 30U, host_memory() / 8); }

}  // namespace

class AuditPasses::Runner {
 public:
  explicit Runner(const StepContext& step_context)
      : context(step_context),
        replica(context.step.replica()),
        passes(context.step.passes()),
        order(replica.flat.summed.size()),
        gradients_(context.step.exchange().gradients()),
        addresses_(passes.training_addresses(0, gradients_)),
        loss_sums_(replica.model.loss_names().size()) {
    expect(!passes.audited().empty(), "the passes of an audit are compiled");
    std::iota(order.begin(), order.end(), 0);
    std::ranges::sort(order, {}, [&](size_t tensor) { return replica.flat.segments[tensor].offset; });
    context.step.gathers().append_to(gathers_);
    if (replica.reads_whole_batches())
      numbering_.emplace(replica.flat.groups, replica.model.sample(), replica.workload.full_batch());
  }

  void run(const Batch& given, const AuditedShare& share, bool negated) {
    const Batch batch = begin(given);
    for (size_t index = 0; index < share.size(); ++index) {
      const CompiledPass& pass = passes.training(stage(batch, share[index]), index);
      launch(pass.plan, pass.bind(addresses_), passes.scratch().get(), stream());
    }
    if (negated) negate();
    context.queue.download(std::as_writable_bytes(std::span(loss_sums_)), addresses_.loss_sums);
  }

  bool has_loss() const {
    return targets() > 0 && std::ranges::all_of(loss_sums_, [](ops::LossSums one) { return std::isfinite(one.loss); });
  }

  uint64_t hash() {
    uint64_t all = 0;
    for (const size_t tensor : order) {
      read(tensor,
           [&](std::span<const float> piece, size_t /*first*/) { all = hash_bytes(std::as_bytes(piece), all); });
    }
    return all;
  }

  GradientSketch sketch() {
    GradientSketch result{.targets = targets()};
    for (const size_t tensor : order) {
      Sketch& sums = result.tensors.emplace_back();
      read(tensor,
           [&](std::span<const float> piece, size_t first) { add_to_sketch(sums, piece, first / sketch_width); });
    }
    return result;
  }

  std::optional<GradientSketch> ask_reference(const Batch& given, const AuditedShare& share) {
    const std::array buffers{replica.weights, gradients_, passes.input().buffer, passes.results(),
                             passes.whole_counts()};
    size_t bytes = 0;
    for (const Address& buffer : buffers) bytes += buffer.bytes_left();
    const Batch batch = begin(given);
    double flops = 0;
    for (size_t index = 0; index < share.size(); ++index) {
      for (const Launch& one : passes.training(stage(batch, share[index]), index).plan.launches) flops += one.flops;
    }
    if (flops > most_reference_flops || bytes > most_reference_bytes()) return std::nullopt;

    Backend& backend = *context.device.reference;
    const HostMirror mirror(context.queue, buffers);
    for (size_t index = 0; index < share.size(); ++index) {
      const CompiledPass pass = passes.compile_training(stage(batch, share[index]), index, backend);
      if (bytes + pass.plan.scratch_bytes > most_reference_bytes()) return std::nullopt;
      mirror.refresh(passes.input().buffer);
      std::vector<void*> bound = pass.bind(addresses_);
      for (void*& place : bound) place = mirror.at(place);
      launch(pass.plan, bound, backend.allocate(pass.plan.scratch_bytes)->data(), *backend.make_stream());
    }
    GradientSketch result{.targets = targets()};
    for (const size_t tensor : order) {
      const auto* values = reinterpret_cast<const float*>(mirror.at(addresses_.gradients[tensor]));
      add_to_sketch(result.tensors.emplace_back(), std::span(values, replica.flat.segments[tensor].size), 0);
    }
    return result;
  }

  StepContext context;
  const Replica& replica;
  const CompiledPasses& passes;
  std::vector<size_t> order;  ///< Of the summed tensors, as the backward pass finishes them.

 private:
  Stream& stream() const { return context.queue.stream(); }

  double targets() const {
    double most = 0;
    for (const ops::LossSums& sums : loss_sums_) most = std::max({most, sums.targets, sums.count});
    return most;
  }

  /// Does what a step does before its first pass. Returns the batch as the passes take it.
  Batch begin(const Batch& batch) {
    stream().zero(addresses_.loss_sums, std::span(loss_sums_).size_bytes());
    if (passes.needs_cleared_gradients()) stream().zero(gradients_.get(), replica.flat.summed_type().bytes());
    if (passes.counts_in_training()) {
      // The true ones would take passes and an all-reduce. Any will do that all ranks share and a loss can divide by.
      const std::vector counts(replica.model.batch_counts(Pass::train), static_cast<float>(batch.global_samples + 1));
      context.queue.upload(passes.whole_counts().get(), std::as_bytes(std::span(counts)));
    }
    return numbering_ ? numbering_->renumber(batch) : batch;
  }

  /// Sends a micro-batch to the input's first slot, which even a rank without samples has. Returns its pass's size.
  PassSize stage(const Batch& batch, Shard part) {
    const Batch samples = batch.slice(part.first, part.count);
    const std::array parts{Shard{.count = part.count}};
    std::array<PassSize, 1> sizes;
    passes.step_sizes().choose(samples, parts, sizes);
    std::byte* input = context.feeder.stage(samples, parts, sizes);
    const InputLayout& layout = context.feeder.layout();
    for (size_t group = 0; group < layout.group_rows.size(); ++group) {
      numbering_->write_ids(group, 0, reinterpret_cast<int32_t*>(input + layout.read_ids(group)));
    }
    context.feeder.send();
    gathers_.queue(stream(), context.world);
    return sizes.front();
  }

  void launch(const Plan& plan, std::span<void* const> bound, std::byte* scratch, Stream& on) {
    for (const Launch& one : plan.launches) {
      context.world.advance(one.origin.layer);
      resolve(one, bound, scratch, arguments_);
      one.kernel.launch(on, arguments_);
    }
  }

  void negate() const {
    const GradientFault fault(context, {.negated = true});
    Program program;
    for (size_t bucket = 0; bucket < replica.flat.buckets.size(); ++bucket) fault.append_to(program, bucket);
    program.queue(stream(), context.world);
    context.queue.finish();
  }

  /// Shows `visit` a gradient in pieces of whole rows of a sketch, each with the index of its first value.
  template <typename Visit>
  void read(size_t tensor, const Visit& visit) {
    constexpr size_t piece_size = 8192 * sketch_width;
    const auto size = static_cast<size_t>(replica.flat.segments[tensor].size);
    const auto* values = static_cast<const float*>(addresses_.gradients[tensor]);
    const bool is_host = context.device.backend->is_host();
    for (size_t first = 0; first < size; first += piece_size) {
      context.world.advance("reading the gradients");
      const size_t count = std::min(size - first, piece_size);
      if (!is_host) {
        piece_.resize(count);
        context.queue.download(std::as_writable_bytes(std::span(piece_)), values + first);
      }
      visit({is_host ? values + first : piece_.data(), count}, first);
    }
  }

  Address gradients_;
  PassAddresses addresses_;
  Program gathers_;
  std::optional<IdNumbering> numbering_;
  std::vector<ops::LossSums> loss_sums_;  ///< Of the last run.
  KernelArguments arguments_;
  std::vector<float> piece_;
};

AuditPasses::AuditPasses(Runtime& runtime) : runner_(std::make_unique<Runner>(runtime.step_context())) {}
AuditPasses::~AuditPasses() = default;

Sharding AuditPasses::sharding() const {
  const Replica& replica = runner_->replica;
  const Sharding leaders = replica.workload.sharding(0, replica.topology.ranks);
  return replica.reads_whole_batches() ? Sharding{.dealing = leaders.dealing} : leaders;
}

size_t AuditPasses::shares() const { return runner_->passes.audited().size(); }

std::vector<AuditedTensor> AuditPasses::tensors() const {
  const FlatLayout& flat = runner_->replica.flat;
  std::vector<AuditedTensor> all;
  for (const size_t tensor : runner_->order) {
    all.push_back({.name = runner_->replica.model.parameters()[flat.summed[tensor]].name,
                   .is_statistic = tensor >= flat.trained});
  }
  return all;
}

std::string AuditPasses::arithmetic() const {
  const Backend& backend = *runner_->context.device.backend;
  return backend.is_host() ? backend.arithmetic() + backend.description() + ::gnu_get_libc_version()
                           : backend.arithmetic();
}

Precision AuditPasses::precision() const { return runner_->context.device.backend->precision(); }

void AuditPasses::run(const Batch& batch, size_t share, bool negated) {
  runner_->run(batch, runner_->passes.audited().at(share), negated);
}

bool AuditPasses::has_loss() const { return runner_->has_loss(); }
uint64_t AuditPasses::hash() const { return runner_->hash(); }
GradientSketch AuditPasses::sketch() const { return runner_->sketch(); }

std::optional<GradientSketch> AuditPasses::ask_reference(const Batch& batch, size_t share) {
  return runner_->ask_reference(batch, runner_->passes.audited().at(share));
}

void AuditPasses::with_jittered_weights(uint64_t seed, int bits, const std::function<void()>& work) {
  const auto toggle = [&] {
    toggle_jitter(runner_->context.world, runner_->replica, runner_->context.queue, seed, bits);
  };
  toggle();
  try {
    work();
  } catch (...) {
    toggle();
    throw;
  }
  toggle();
}

}  // namespace lockstep
