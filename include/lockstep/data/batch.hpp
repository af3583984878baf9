#pragma once

#include <optional>
#include <span>
#include <vector>

#include "lockstep/data/dataset.hpp"
#include "lockstep/data/sampler.hpp"

namespace lockstep {

/// One rank's shard of one step. It is a view of memory that lies elsewhere, with `samples` entries in each span.
struct Batch {
  int64_t step = 0;
  int64_t epoch = 0;
  int64_t global_samples = 0;
  int64_t first = 0;    ///< Where this shard starts in the global batch.
  int64_t samples = 0;  ///< May be 0.
  const SampleArrays* arrays = nullptr;
  int64_t first_row = 0;  ///< Of `arrays`.
  std::span<const uint64_t> keys;
  std::span<const int64_t> sample_ids;
  uint64_t step_key = 0;
  std::span<const SampleLength> global_lengths;  ///< Of the whole global batch, if its samples are of uneven length.

  /// Likewise, of these samples.
  std::span<const SampleLength> lengths() const { return global_lengths.subspan(first, samples); }
  /// Row-major, and of the type that `Dataset::spec()` gives the field with this index.
  std::span<const std::byte> field(size_t index) const { return arrays->rows(index, first_row, samples); }
  /// The last field, for samples that have one target.
  std::span<const std::byte> target() const { return field(arrays->fields() - 1); }
  /// `count` of the samples, from this batch's `start`th on.
  Batch slice(int64_t start, int64_t count) const;
  /// Copies all fields to the rows of `into` from `row` on.
  void copy_to(SampleArrays& into, int64_t row) const;
};

class Workers;

/// Fills batches into memory that it allocates once. Samples that take long to read, as images do, are shared with
/// helper threads. A copy has the same helpers, so only one of the two may read at a time.
class BatchReader {
 public:
  BatchReader(Dataset dataset, const Sampler& sampler, const Sharding& sharding);

  /// Takes any step. The batch is valid until the next call.
  const Batch& read(int64_t step);

 private:
  void read_row(int64_t row, int64_t epoch, int64_t index);

  Dataset dataset_;
  Sampler sampler_;
  Sharding sharding_;
  std::optional<Dealer> dealer_;
  SampleArrays arrays_;
  std::vector<uint64_t> keys_;
  std::vector<int64_t> sample_ids_;
  std::shared_ptr<Workers> workers_;
  Batch batch_;
};

}  // namespace lockstep
