#include "runtime/sparse_embedding/id_numbering.hpp"

#include <algorithm>
#include <bit>
#include <cstring>

namespace lockstep {
namespace {

size_t index_size(const IdGroup& group) { return std::bit_ceil(static_cast<size_t>(2 * group.rows)); }

}  // namespace

IdNumbering::IdNumbering(std::vector<IdGroup> groups, int64_t sample_ids, int64_t global_batch)
    : groups_(std::move(groups)), sample_ids_(sample_ids), inputs_(sample_ids * global_batch) {
  for (const IdGroup& group : groups_) {
    ids_.emplace_back().reserve(group.rows);
    index_.resize(std::max(index_.size(), index_size(group)));
  }
}

Batch IdNumbering::renumber(const Batch& whole) {
  expect(whole.samples == whole.global_samples, "every rank sees all of a step's ids");
  std::memcpy(inputs_.data(), whole.inputs.data(), whole.inputs.size());
  for (size_t group = 0; group < groups_.size(); ++group) renumber(groups_[group], whole.samples, ids_[group]);
  Batch renumbered = whole;
  renumbered.inputs = std::as_bytes(std::span(inputs_)).first(whole.inputs.size());
  return renumbered;
}

void IdNumbering::renumber(const IdGroup& group, int64_t samples, std::vector<int32_t>& ids) {
  constexpr uint64_t golden_ratio = 0x9E3779B97F4A7C15;  // Fibonacci hashing spreads runs of ids evenly.
  const size_t size = index_size(group);
  const int shift = 64 - std::countr_zero(size);
  std::fill_n(index_.begin(), size, Entry{});
  ids.clear();
  for (int64_t sample = 0; sample < samples; ++sample) {
    for (int32_t& id : std::span(inputs_).subspan((sample * sample_ids_) + group.first_column, group.columns)) {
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
