#pragma once

#include "data/table/parsing/header.hpp"
#include "lockstep/data/open_data.hpp"

namespace lockstep {

/// The columns at `places`, untrimmed, in the records that start at `lines`, which ascend. `names` are of all columns.
std::vector<KeptColumn> keep_columns(const TextContent& content, Dialect dialect, std::span<const std::string> names,
                                     std::span<const size_t> places, std::span<const int64_t> lines);
/// Those that --keep names.
std::vector<KeptColumn> keep_columns(const TextContent& content, const Header& header,
                                     std::span<const std::string> names, std::span<const int64_t> lines);

}  // namespace lockstep
