#pragma once

#include "data/table/table_encoding.hpp"
#include "lockstep/data/open_data.hpp"

namespace lockstep {

/// The table's rows as samples. `columns` gives the column of each of `features`, and the label is the last, unless the
/// request is to predict. Refuses a class that `encoding` lacks.
std::shared_ptr<const SampleSource> encode_table(Table table, const TableEncoding& features,
                                                 std::span<const size_t> columns, const Encoding& encoding,
                                                 const SourceRequest& request);

/// For each of the column's categories, its index among `known`, or -1.
std::vector<int32_t> match_categories(const Column& column, std::span<const std::string> known, bool case_sensitive);

}  // namespace lockstep
