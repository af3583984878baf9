#pragma once

// What a file's first records show of how it is laid out.

#include "data/table/parsing/records.hpp"

namespace lockstep {

/// Whether `first` is like the `rows` below it, and so is no header.
bool is_row_of_data(const Record& first, std::span<const Record> rows);

/// Whether runs of spaces separate the columns better than any one character does.
bool is_aligned_by_spaces(const TextContent& content);

/// Whether it has columns, and is not prose that happens to split evenly.
bool looks_like_table(const TextContent& content);

}  // namespace lockstep
