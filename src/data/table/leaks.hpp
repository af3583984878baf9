#pragma once

// What would flatter a table's evaluation: copies of a row on both sides, and a column that gives the label away.
// The label is the table's last column.

#include "data/pipeline/duplicates.hpp"
#include "data/table/table.hpp"
#include "lockstep/data/open_data.hpp"

namespace lockstep {

/// Ascending. None without a holdout.
std::vector<int64_t> hold_out_rows(const Table& table, const SourceRequest& request, std::vector<Notice>& notices);
/// The same for rows whose inputs are not the table's other columns.
std::vector<int64_t> hold_out_rows(const Table& table, const Inputs& inputs, const SourceRequest& request,
                                   std::vector<Notice>& notices);

/// Names the columns of which each alone tells the label of nearly every row.
std::optional<Notice> warn_of_giveaways(const Table& table);

}  // namespace lockstep
