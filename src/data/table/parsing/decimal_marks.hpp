#pragma once

#include "data/table/parsing/cells.hpp"
#include "data/table/table.hpp"

namespace lockstep {

/// The decimal mark of each of `table.columns`, by the first of these that there is: `given`, the column's own numbers,
/// those of the whole file, `likely`. Sets `table.decimal`. Refuses a column with both marks, and one that needs a mark
/// and has none.
std::vector<char> settle_decimal_marks(Table& table, const Cells& cells, std::optional<char> given,
                                       std::optional<char> likely);

}  // namespace lockstep
