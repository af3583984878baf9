#pragma once

#include <algorithm>

#include "data/edges/edge_list.hpp"
#include "data/table/parsing/records.hpp"

namespace lockstep {

/// Where an edge list's edges are.
struct EdgeLayout {
  Dialect dialect;
  size_t skipped_records = 0;  ///< The titles and the header.
  size_t width = 2;            ///< Of each record.
  size_t from = 0;             ///< The places of the two nodes in it.
  size_t to = 1;
  bool named_columns = false;  ///< Whether a header gave those places.
  bool numbered_nodes = false;

  size_t least_width() const { return std::max(from, to) + 1; }
};

EdgeLayout find_edge_layout(const TextContent& content, const EdgeListOptions& options);

/// Why the first two of several columns may not be the nodes: "has 30 columns, as a matrix would".
std::optional<std::string> doubt_about_columns(const TextContent& content, const EdgeLayout& layout);

/// How many of a record's cells come before a comment, or the attributes that NetworkX writes in braces.
template <typename Cells>
size_t width_before_remarks(const Cells& cells) {
  size_t width = std::min<size_t>(2, cells.size());
  while (width < cells.size() && !cells[width].starts_with('#') && !cells[width].starts_with('{')) ++width;
  return width;
}

}  // namespace lockstep
