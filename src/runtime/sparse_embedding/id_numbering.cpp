#include "runtime/sparse_embedding/id_numbering.hpp"

#include <algorithm>
#include <bit>

namespace lockstep {
namespace {

size_t index_size(const IdGroup& group) { return std::bit_ceil(static_cast<size_t>(2 * group.rows)); }

}  // namespace

IdNumbering::IdNumbering(std::vector<IdGroup> groups, const SampleSpec& sample, int64_t global_batch)
    : groups_(std::move(groups)), renumbered_(sample, global_batch) {
  for (const IdGroup& group : groups_) {
    ids_.emplace_back().reserve(group.rows);
    index_.resize(std::max(index_.size(), index_size(group)));
  }
}

Batch IdNumbering::renumber(const Batch& whole) {
  expect(whole.samples == whole.global_samples, "every rank sees all of a step's ids");
  whole.copy_to(renumbered_, 0);
  for (size_t group = 0; group < groups_.size(); ++group) renumber(groups_[group], whole, ids_[group]);
  Batch renumbered = whole;
  renumbered.arrays = &renumbered_;
  renumbered.first_row = 0;
  return renumbered;
}

void IdNumbering::renumber(const IdGroup& group, const Batch& whole, std::vector<int32_t>& ids) {
  constexpr uint64_t golden_ratio = 0x9E3779B97F4A7C15;  // Fibonacci hashing spreads runs of ids evenly.
  const size_t size = index_size(group);
  const int shift = 64 - std::countr_zero(size);
  std::fill_n(index_.begin(), size, Entry{});
  ids.clear();
  for (int64_t sample = 0; sample < whole.samples; ++sample) {
    const std::span<int32_t> row = elements_of<int32_t>(renumbered_.rows(group.field, sample, 1));
    const int64_t columns = whole.global_lengths.empty() ? group.columns : whole.global_lengths[sample].tokens;
    for (int32_t& id : row.subspan(group.first_column, columns)) {
      size_t place = (static_cast<uint64_t>(id) * golden_ratio) >> shift;
      while (index_[place].row >= 0 && index_[place].id != id) place = (place + 1) & (size - 1);
      if (index_[place].row < 0) {
        index_[place] = {.id = id, .row = static_cast<int32_t>(ids.size())};
        ids.push_back(id);
      }
      id = index_[place].row;
    }
  }
}

void IdNumbering::write_ids(size_t group, int32_t filler, int32_t* ids) const {
  std::fill(std::ranges::copy(ids_[group], ids).out, ids + groups_[group].rows, filler);
}

}  // namespace lockstep
