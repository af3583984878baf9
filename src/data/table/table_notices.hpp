#pragma once

// What the user is told of how a table was read.

#include "data/table/parsing/missing_values.hpp"
#include "data/table/table_encoding.hpp"

namespace lockstep {

/// The rows, what became of missing values, and how the file is written.
std::string describe_rows(const Table& table, const Header& header, const TextContent& content,
                          const MissingValues& missing);

/// Its name, and its classes or its scale.
std::string describe_label(const Column& label, const Encoding& encoding);

/// Lines that follow `describe_rows`: the label with its classes, and the other columns by kind.
std::string describe_columns(const Table& table, const Header& header, const TableEncoding& features,
                             const Encoding& encoding);

/// Row ids, empty columns, spellings that were merged, and classes with one row. The label is the last column.
std::vector<Notice> warn_of_columns(const Table& table);

/// `before` are the label's classes before rows were dropped.
std::optional<Notice> warn_of_lost_classes(const Table& table, std::span<const Category> before);

std::optional<Notice> warn_of_blank_rows(const Table& table, const SourceRequest& request);

/// In both, the table's first columns are those of `features`.
std::vector<Notice> warn_of_other_scales(const Table& table, const TableEncoding& features);
std::vector<Notice> warn_of_new_categories(const Table& table, const TableEncoding& features);

}  // namespace lockstep
