#pragma once

#include <span>
#include <vector>

#include "lockstep/data/batch.hpp"
#include "runtime/sparse_embedding/sparse_tables.hpp"

namespace lockstep {

/// Turns the ids of a global batch into indices of the gathered rows. They are numbered in the order in which they
/// first appear, which is the same on every rank.
class IdNumbering {
 public:
  IdNumbering(std::vector<IdGroup> groups, const SampleSpec& sample, int64_t global_batch);

  /// Returns `whole` with the new numbers for inputs. It is valid until the next call.
  Batch renumber(const Batch& whole);
  /// For each of a group's gathered rows, the id that it stands for. The rows that are not needed get `filler`.
  void write_ids(size_t group, int32_t filler, int32_t* ids) const;

 private:
  struct Entry {
    int32_t id = 0;
    int32_t row = -1;
  };

  void renumber(const IdGroup& group, const Batch& whole, std::vector<int32_t>& ids);

  std::vector<IdGroup> groups_;
  SampleArrays renumbered_;
  std::vector<std::vector<int32_t>> ids_;  ///< By group and row.
  std::vector<Entry> index_;               ///< A hash table, at most half full.
};

}  // namespace lockstep
