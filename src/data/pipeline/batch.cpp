#include "lockstep/data/batch.hpp"

#include <algorithm>

#include "data/pipeline/workers.hpp"
#include "lockstep/core/random.hpp"

namespace lockstep {
namespace {

constexpr uint64_t most_stand_ins = 100;
constexpr uint64_t stand_in_stream = uint64_t{1} << 61U;

}  // namespace

Batch Batch::slice(int64_t start, int64_t count) const {
  Batch some = *this;
  some.first += start;
  some.first_row += start;
  some.samples = count;
  some.keys = keys.subspan(start, count);
  some.sample_ids = sample_ids.subspan(start, count);
  return some;
}

void Batch::copy_to(SampleArrays& into, int64_t row) const {
  for (size_t index = 0; index < into.fields(); ++index) {
    std::ranges::copy(field(index), into.rows(index, row, samples).begin());
  }
}

BatchReader::BatchReader(Dataset dataset, const Sampler& sampler, const Sharding& sharding)
    : dataset_(std::move(dataset)), sampler_(sampler), sharding_(sharding) {
  const int64_t capacity = std::max(shard_of(sampler.batch_size(1), sharding).count,
                                    shard_of(sampler.batch_size(sampler.steps_per_epoch()), sharding).count);
  arrays_ = SampleArrays(dataset_.spec(), capacity);
  keys_.resize(capacity);
  sample_ids_.resize(capacity);
  if (dataset_.spec().is_uneven()) dealer_.emplace(sampler, dataset_.lengths(), sharding.dealing);
  const auto threads = static_cast<int>(std::min<int64_t>(dataset_.source().info().read_threads, capacity));
  if (threads > 1) workers_ = std::make_shared<Workers>(threads);
}

// A stand-in is drawn from the corrupt sample's key. So the batch keeps its size, no other rank has to know, and the
// run is the same on any number of ranks and after a resume.
void BatchReader::read_row(int64_t row, int64_t epoch, int64_t index) {
  sample_ids_[row] = dataset_.sample_id(index);
  keys_[row] = sampler_.sample_key(epoch, sample_ids_[row]);
  for (uint64_t stand_ins = 0;; ++stand_ins) {
    try {
      return dataset_.read(sample_ids_[row], keys_[row], arrays_.sample(row));
    } catch (const CorruptSample& corrupt) {
      if (!dataset_.source().info().skips_corrupt) throw;
      if (stand_ins == most_stand_ins) {
        refuse("{}.\n  Nor can {} other samples be read, so skipping is no help.", corrupt.what(), most_stand_ins);
      }
    }
    const uint64_t draw = random_bits(keys_[row], stand_in_stream + stand_ins);
    sample_ids_[row] = dataset_.sample_id(static_cast<int64_t>(draw % dataset_.size()));
  }
}

const Batch& BatchReader::read(int64_t step) {
  const int64_t epoch = sampler_.epoch_of(step);
  const int64_t global_samples = sampler_.batch_size(step);
  const auto [first, samples] = shard_of(global_samples, sharding_);

  dataset_.source().check_unchanged();
  if (dealer_) dealer_->deal(step);
  const auto fill = [&, start = first](int64_t row) {
    read_row(row, epoch, dealer_ ? dealer_->index_at(start + row) : sampler_.index_at(step, start + row));
  };
  if (workers_) {
    workers_->for_each(samples, fill);
  } else {
    for (int64_t row = 0; row < samples; ++row) fill(row);
  }
  batch_ = {.step = step,
            .epoch = epoch,
            .global_samples = global_samples,
            .first = first,
            .samples = samples,
            .arrays = &arrays_,
            .keys = std::span(keys_).first(samples),
            .sample_ids = std::span(sample_ids_).first(samples),
            .step_key = step_key(sampler_.seed(), step),
            .global_lengths = dealer_ ? dealer_->lengths() : std::span<const SampleLength>()};
  return batch_;
}

}  // namespace lockstep
