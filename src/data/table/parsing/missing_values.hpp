#pragma once

#include "data/table/table.hpp"
#include "lockstep/data/open_data.hpp"

namespace lockstep {

struct MissingValues {
  int64_t dropped_rows = 0;
  int64_t filled_cells = 0;
  std::string first;  ///< `line 5, column "age"`
};

/// Refuses, drops or keeps the rows with a missing value. The label is the last column, unless `use` is `predict`,
/// which drops no row. A row without a label cannot be kept. Empty columns do not count.
MissingValues apply_missing_policy(Table& table, MissingPolicy policy, SourceUse use);

}  // namespace lockstep
