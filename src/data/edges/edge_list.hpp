#pragma once

#include <map>
#include <vector>

#include "data/table/parsing/words.hpp"
#include "lockstep/data/open_data.hpp"
#include "lockstep/io/text_content.hpp"

namespace lockstep {

/// What is not given is taken from the file.
struct EdgeListOptions {
  std::optional<char> delimiter;
  std::optional<bool> header;
  /// What the training file's header calls the two ends of an edge, if that is not "source" and "target" or the like.
  std::vector<std::string> end_names;
  std::string_view trained_nodes;  ///< A name on each line. A first line that joins two of them is no header.
  std::vector<std::string> keep;   ///< The columns to give as `kept`.
  /// A run of edition 1 takes the ends in the file's order, skips lines that start with #N/A, and tells the Unicode
  /// forms of a name apart.
  bool in_file_order = false;
  bool merges_unicode_forms = true;

  /// The same for all spellings of a node's name. None if that is `name` itself.
  std::optional<std::string> key_of(std::string_view name) const;
};

struct Edge {
  int32_t from = 0;
  int32_t to = 0;
};

struct EdgeList {
  Dictionary nodes;                         ///< Their keys, in the order in which the edges name them.
  std::map<size_t, std::string> spellings;  ///< The first, of the nodes whose Unicode form was folded.
  std::vector<Edge> edges;
  std::vector<std::string> end_names;  ///< As in the options, from this file's header.
  std::vector<KeptColumn> kept;
  std::vector<Notice> notices;

  const std::string& name_of(size_t node) const { return spellings.contains(node) ? spellings.at(node) : nodes[node]; }
};

/// Refuses a file without an edge, and a line that is not one.
EdgeList read_edge_list(const TextContent& content, const EdgeListOptions& options);

}  // namespace lockstep
