#include "runtime/plan/step_sizes.hpp"

#include <algorithm>
#include <functional>
#include <map>
#include <numeric>
#include <set>
#include <utility>

#include "runtime/plan/micro_batches.hpp"

namespace lockstep {
namespace {

// Each size is compiled before the first step. On a GPU that takes longer, since cuDNN builds its kernels then.
constexpr size_t most_sizes_on_host = 28;
constexpr size_t most_sizes_on_gpu = 16;
constexpr size_t most_forward_sizes = 8;
constexpr int64_t most_usual_passes = 512;

/// The positions in a global batch that each pass of each rank takes.
std::vector<Shard> passes_of_all_ranks(const Replica& replica, int64_t global_samples, Pass pass) {
  const Workload& workload = replica.workload;
  std::vector<Shard> passes;
  for (int rank = 0; rank < replica.topology.ranks; ++rank) {
    const Shard shard = shard_of(global_samples, workload.sharding(rank, replica.topology.ranks));
    for (const Shard& part : pass == Pass::train ? training_parts(workload, shard.count, global_samples)
                                                 : forward_parts(workload, shard.count)) {
      passes.push_back({.first = shard.first + part.first, .count = part.count});
    }
  }
  return passes;
}

void widen(PassSize& size, const PassSize& other) {
  size = {.samples = std::max(size.samples, other.samples),
          .tokens = std::max(size.tokens, other.tokens),
          .targets = std::max(size.targets, other.targets),
          .longest = std::max(size.longest, other.longest)};
}

/// For a step of one pass on each rank.
PassSize room_on_any_rank(const Replica& replica, std::span<const SampleLength> global_batch) {
  PassSize room;
  for (int rank = 0; rank < replica.topology.ranks; ++rank) {
    const Shard shard = shard_of(std::ssize(global_batch), replica.workload.sharding(rank, replica.topology.ranks));
    widen(room, room_for(global_batch.subspan(shard.first, shard.count), replica.model.sample().lengths));
  }
  return room;
}

/// For each number of samples that a pass may have: that many with the most tokens, and with the most targets.
std::vector<PassSize> worst_training_passes(const Replica& replica) {
  const Workload& workload = replica.workload;
  std::set<int64_t> counts;
  for (const int64_t global : global_batch_sizes(workload.train_samples, workload.global_batch)) {
    for (const Shard& pass : passes_of_all_ranks(replica, global, Pass::train)) counts.insert(pass.count);
  }
  std::vector<int64_t> tokens;
  std::vector<int64_t> targets;
  for (int64_t index = 0; index < workload.train_samples; ++index) {
    const SampleLength length = workload.train_lengths(index);
    tokens.push_back(length.tokens);
    targets.push_back(length.targets);
  }
  const int64_t most = *counts.rbegin();
  std::ranges::partial_sort(tokens, tokens.begin() + most, std::greater());
  std::ranges::partial_sort(targets, targets.begin() + most, std::greater());
  std::vector<SampleLength> worst(most);
  for (int64_t i = 0; i < most; ++i) worst[i] = {.tokens = tokens[i], .targets = targets[i]};

  std::vector<PassSize> passes;
  passes.reserve(counts.size());
  for (const int64_t count : counts) {
    passes.push_back(room_for(std::span(worst).first(count), replica.model.sample().lengths));
  }
  return passes;
}

/// Enough to stand for all. Unshuffled data may be sorted, so of a long epoch they are spread over it.
std::vector<int64_t> usual_steps(const Sampler& sampler, int64_t passes_per_step) {
  constexpr int64_t most_samples = 1 << 16;
  const int64_t count =
      std::max<int64_t>(std::min(most_usual_passes / passes_per_step, most_samples / sampler.batch_size(1)), 1);
  std::vector<int64_t> steps(count);
  for (int64_t i = 0; i < count; ++i) steps[i] = 1 + (i * std::max(sampler.steps_per_epoch(), count) / count);
  return steps;
}

std::vector<PassSize> thinned_out(const std::vector<PassSize>& passes) {
  const size_t count = std::min<size_t>(passes.size(), most_usual_passes);
  std::vector<PassSize> some(count);
  for (size_t i = 0; i < count; ++i) some[i] = passes[i * passes.size() / count];
  return some;
}

// A graph cannot have an axis of 0.
PassSize with_a_scored_row(PassSize size, const Model& model) {
  if (model.sample().has_token_targets()) size.targets = std::max<int64_t>(size.targets, 1);
  return size;
}

}  // namespace

StepSizes::StepSizes(const Replica& replica, bool on_host)
    : replica_(&replica), captures_(!on_host && replica.workload.capture) {
  const Workload& workload = replica.workload;
  const Lengths lengths = replica.model.sample().lengths;
  if (lengths == Lengths::fixed || workload.train_samples == 0) return;
  const int ranks = workload.reproducible ? 1 : replica.topology.ranks;
  if (training_parts(workload, shard_of(full_batch(), {.ranks = ranks}).count, full_batch()).size() > 1) {
    captures_passes_ = std::exchange(captures_, false) && !workload.reproducible;
  }

  const Sampler sampler({.samples = workload.train_samples,
                         .global_batch = workload.global_batch,
                         .seed = workload.seed,
                         .shuffle = workload.shuffle});
  Dealer dealer(sampler, workload.train_lengths, replica.sharding().dealing);
  std::vector<PassSize> usual;
  std::vector<int64_t> copies;  // How many ranks run each.
  int64_t real_tokens = 0;
  for (const int64_t step : usual_steps(sampler, std::ssize(passes_of_all_ranks(replica, full_batch(), Pass::train)))) {
    dealer.deal(step);
    const std::span<const SampleLength> batch = dealer.lengths();
    real_tokens += room_for(batch, Lengths::packed).tokens;
    const std::vector<Shard> passes = passes_of_all_ranks(replica, std::ssize(batch), Pass::train);
    if (is_captured(std::ssize(batch))) {
      usual.push_back(room_on_any_rank(replica, batch));
      copies.push_back(std::ssize(passes));
      continue;
    }
    for (const Shard& pass : passes) usual.push_back(room_for(batch.subspan(pass.first, pass.count), lengths));
    copies.resize(usual.size(), 1);
  }
  std::vector<PassSize> worst = worst_training_passes(replica);
  for (PassSize& pass : worst) pass = with_a_scored_row(pass, replica.model);
  sizes_ = PassSizes(worst, thinned_out(usual), on_host ? most_sizes_on_host : most_sizes_on_gpu);

  int64_t computed = 0;
  for (size_t pass = 0; pass < usual.size(); ++pass) computed += copies[pass] * sizes_.fit(usual[pass]).tokens;
  PaddingForecast forecast{.fraction = 1 - (static_cast<double>(real_tokens) / static_cast<double>(computed)),
                           .largest = sizes_.fit(worst.back())};
  for (const PassSize& pass : worst) forecast.sizes += std::ssize(sizes_.for_samples(pass.samples));
  padding_ = forecast;
}

std::vector<std::vector<PassSize>> StepSizes::choices(int64_t global_samples) const {
  std::vector<std::vector<PassSize>> all;
  for (const Shard& part :
       training_parts(replica_->workload, shard_of(global_samples, replica_->sharding()).count, global_samples)) {
    all.push_back(choices(global_samples, part.count));
  }
  return all;
}

std::vector<PassSize> StepSizes::choices(int64_t global_samples, int64_t samples) const {
  std::vector<PassSize> sizes = shares_size(global_samples) ? variants(global_samples) : sizes_.for_samples(samples);
  for (PassSize& size : sizes) size.samples = samples;
  return sizes;
}

std::vector<PassSize> StepSizes::variants(int64_t global_samples) const {
  const Workload& workload = replica_->workload;
  const int rank = shares_size(global_samples) ? 0 : replica_->topology.rank;
  const std::vector<Shard> parts = training_parts(
      workload, shard_of(global_samples, workload.sharding(rank, replica_->topology.ranks)).count, global_samples);
  return parts.empty() ? std::vector<PassSize>(1) : sizes_.for_samples(parts.back().count);
}

PassSize StepSizes::choose(const Batch& shard, std::span<const Shard> parts, std::span<PassSize> sizes) const {
  if (shares_size(shard.global_samples)) {
    const PassSize shared = sizes_.fit(room_on_any_rank(*replica_, shard.global_lengths));
    if (parts.empty()) return shared;
    sizes[0] = shared;
    sizes[0].samples = shard.samples;
    return shared;
  }
  for (size_t i = 0; i < parts.size(); ++i) {
    sizes[i] = sizes_.fit(room_for(shard.slice(parts[i].first, parts[i].count), replica_->model));
  }
  return parts.empty() ? PassSize{} : sizes[parts.size() - 1];
}

PassSizes forward_sizes(const Replica& replica, int64_t samples, const LengthAt& length_at) {
  const Lengths lengths = replica.model.sample().lengths;
  if (lengths == Lengths::fixed || samples == 0) return {};
  const Sampler sampler({.samples = samples, .global_batch = replica.workload.global_batch, .shuffle = false});
  Dealer dealer(sampler, length_at, std::nullopt);
  std::vector<PassSize> all;
  std::map<int64_t, PassSize> largest;
  for (int64_t step = 1; step <= sampler.steps_per_epoch(); ++step) {
    dealer.deal(step);
    for (const Shard& pass : passes_of_all_ranks(replica, sampler.batch_size(step), Pass::evaluate)) {
      all.push_back(room_for(dealer.lengths().subspan(pass.first, pass.count), lengths));
      widen(largest[pass.count], all.back());
    }
  }
  std::vector<PassSize> worst;
  worst.reserve(largest.size());
  for (const auto& [count, size] : largest) worst.push_back(with_a_scored_row(size, replica.model));
  return {worst, thinned_out(all), most_forward_sizes};
}

PassSize room_for(const Batch& samples, const Model& model) {
  if (!model.sample().is_uneven()) return {.samples = samples.samples};
  return room_for(samples.lengths(), model.sample().lengths);
}

PassSize exact_size(std::span<const SampleLength> samples, const Model& model) {
  return with_a_scored_row(room_for(samples, Lengths::packed), model);
}

}  // namespace lockstep
