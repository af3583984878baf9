#include "data/edges/edge_layout.hpp"

#include <algorithm>
#include <cctype>
#include <cmath>
#include <map>
#include <set>
#include <tuple>

#include "data/table/parsing/numbers.hpp"
#include "lockstep/core/error.hpp"

namespace lockstep {
namespace {

constexpr size_t most_skipped = 20;

constexpr std::array<std::string_view, 6> from_names{"source", "src", "from", "head", "citing", "origin"};
constexpr std::array<std::string_view, 7> to_names{"target", "dst", "dest", "destination", "to", "tail", "cited"};
constexpr std::array<std::string_view, 8> weight_names{"weight", "w",      "value",    "count",
                                                       "score",  "rating", "distance", "cost"};

bool is_number(std::string_view cell) { return parse_number(cell).has_value(); }

size_t numbered_ends(const Record& record) {
  return std::ranges::count_if(std::span(record.cells).first(std::min<size_t>(2, record.cells.size())), is_number);
}

template <typename Predicate>
bool mostly(const std::vector<Record>& records, const Predicate& holds) {
  return 2 * std::ranges::count_if(records, holds) > std::ssize(records);
}

/// Whether a line like "a b 0,5" or "a b<tab>0.5" has spaces between its nodes, and the delimiter only by its weight.
bool splits_at_spaces(const Record& by_spaces, size_t delimited_width) {
  const auto is_bare = [](const std::string& cell) { return cell.find_first_of(",;|") == std::string::npos; };
  if (by_spaces.cells.size() <= delimited_width || !is_bare(by_spaces.cells[0]) || !is_bare(by_spaces.cells[1])) {
    return false;
  }
  const std::optional<Number> weight = parse_number(by_spaces.cells[2]);
  return weight && (numbered_ends(by_spaces) == 2 || (by_spaces.cells.size() == 3 && weight->mark != Mark::none));
}

size_t usual_width(const std::vector<Record>& records) {
  std::map<size_t, size_t> counts;
  size_t usual = 2;
  // Among equals the last wins, since titles come first.
  for (const Record& record : records) {
    const size_t width = width_before_remarks(record.cells);
    if (width >= 2 && ++counts[width] >= counts[usual]) usual = width;
  }
  return usual;
}

char find_delimiter(const TextContent& content) {
  const auto split = [&](char delimiter) { return first_records(content, {.delimiter = delimiter, .comments = true}); };
  for (const char delimiter : {'\t', ';', '|', ','}) {
    const std::vector<Record> records = split(delimiter);
    if (!mostly(records, [](const Record& record) { return record.cells.size() >= 2; })) continue;
    const size_t width = usual_width(records);
    const bool spaced = mostly(split(' '), [&](const Record& record) { return splits_at_spaces(record, width); });
    // Tabs and spaces may be mixed freely where no name has a space in it.
    const bool tabs_alone = std::ranges::any_of(records, [&](const Record& record) { return record.cells.size() < 2; });
    const bool numbered = mostly(records, [](const Record& record) { return numbered_ends(record) == 2; });
    return spaced || (delimiter == '\t' && tabs_alone && numbered) ? ' ' : delimiter;
  }
  return ' ';
}

/// The place of a cell like "Source", "src_id" or "FromNodeId".
std::optional<size_t> find_column(const Record& record, std::span<const std::string_view> names) {
  for (size_t place = 0; place < record.cells.size(); ++place) {
    std::string word = fold(record.cells[place]);
    std::erase_if(word, [](char c) { return c == '_' || c == '-' || c == ' '; });
    for (const std::string_view filler : {"node", "name", "id"}) {
      if (const size_t at = word.find(filler); at != std::string::npos) word.erase(at, filler.size());
    }
    if (std::ranges::find(names, word) != names.end()) return place;
  }
  return std::nullopt;
}

std::optional<std::pair<size_t, size_t>> find_ends(const Record& record, std::span<const std::string> end_names) {
  if (end_names.size() == 2) {
    const auto place_of = [&](const std::string& name) -> size_t {
      return std::ranges::find(record.cells, fold(name), [](const std::string& cell) { return fold(cell); }) -
             record.cells.begin();
    };
    const std::pair ends{place_of(end_names[0]), place_of(end_names[1])};
    if (ends.first != ends.second && std::max(ends.first, ends.second) < record.cells.size()) return ends;
  }
  const std::optional<size_t> from = find_column(record, from_names);
  const std::optional<size_t> to = find_column(record, to_names);
  return from && to ? std::optional(std::pair(*from, *to)) : std::nullopt;
}

bool find_named_columns(std::span<const Record> opening, const EdgeListOptions& options, EdgeLayout& layout) {
  for (size_t i = 0; i < opening.size(); ++i) {
    const auto ends = find_ends(opening[i], options.end_names);
    if (!ends || opening[i].cells.size() < layout.width) continue;
    if (i > 0 && opening[i].cells.size() > layout.width) continue;
    std::tie(layout.from, layout.to) = *ends;
    if (options.in_file_order && layout.from > layout.to) std::swap(layout.from, layout.to);
    layout.width = opening[i].cells.size();
    layout.skipped_records = i + 1;
    return true;
  }
  return false;
}

/// SNAP and numpy.savetxt write the header as the last comment above the edges.
void follow_commented_header(const TextContent& content, const Record& first_edge, const EdgeListOptions& options,
                             EdgeLayout& layout) {
  const std::vector<Record> lines = first_records(content, {.delimiter = layout.dialect.delimiter});
  const auto above = std::ranges::find(lines, first_edge.line - 1, &Record::line);
  if (above == lines.end()) return;
  Record header = *above;
  header.cells[0].erase(0, header.cells[0].find_first_not_of("#%/ "));
  if (header.cells[0].empty()) header.cells.erase(header.cells.begin());
  const auto ends = find_ends(header, options.end_names);
  if (!ends || header.cells.size() != layout.width || ends->first + ends->second != 1) return;
  std::tie(layout.from, layout.to) = *ends;
}

/// Whether `record` could be an edge, with or without a weight, at a node that a record of the usual width names too.
bool names_known_node(const Record& record, const std::vector<Record>& records, size_t usual) {
  const size_t width = width_before_remarks(record.cells);
  if (width < 2 || (width > 2 && !is_number(record.cells[2]))) return false;
  const auto ends = std::span(record.cells).first(2);
  return std::ranges::any_of(records, [&](const Record& other) {
    return width_before_remarks(other.cells) == usual &&
           std::ranges::find_first_of(ends, std::span(other.cells).first(2)) != ends.end();
  });
}

/// Whether the first cells are 0, 1, 2 and so on, or the same from 1.
bool counts_up(std::span<const Record> records) {
  double expected = !records.empty() && records.front().cells[0] == "0" ? 0 : 1;
  for (const Record& record : records) {
    const std::optional<Number> index = parse_number(record.cells[0]);
    if (!index || index->value != expected++) return false;
  }
  return !records.empty();
}

/// pandas and R write an index without a name, before two nodes and perhaps a weight.
bool has_unnamed_index(std::span<const Record> records) {
  if (records.empty() || !records.front().cells[0].empty() || !counts_up(records.subspan(1))) return false;
  const Record& header = records.front();
  const size_t nodes_end = find_column(header, weight_names).value_or(header.cells.size());
  return nodes_end == 3 && header.cells.size() <= 4 && !header.cells[1].empty() && !header.cells[2].empty();
}

/// Whole numbers, with more values than a rating has.
bool third_column_may_be_nodes(std::span<const Record> edges) {
  constexpr size_t most_ratings = 5;
  std::set<std::string> values;
  for (const Record& edge : edges) {
    const std::optional<Number> third = parse_number(edge.cells[2]);
    if (!third || third->mark != Mark::none) return false;
    values.insert(edge.cells[2]);
  }
  return values.size() > most_ratings;
}

}  // namespace

std::optional<std::string> doubt_about_columns(const TextContent& content, const EdgeLayout& layout) {
  constexpr size_t most_unnamed = 5;
  if (layout.named_columns || layout.width < 3 || content.text().starts_with("%%MatrixMarket")) return std::nullopt;
  if (layout.width > most_unnamed) return fmt::format("has {} columns, as a matrix would", layout.width);
  std::vector<Record> edges = first_records(content, layout.dialect);
  edges.erase(edges.begin(), edges.begin() + std::min(layout.skipped_records, edges.size()));
  std::erase_if(edges, [](const Record& record) { return record.cells.size() < 3; });
  if (edges.size() < 3) return std::nullopt;
  if (counts_up(edges) && third_column_may_be_nodes(edges)) return "has a first column that counts its lines";
  const auto starts_with_no_node = [&](const Record& record) {
    const std::string& cell = record.cells[0];
    const std::optional<Number> number = parse_number(cell);
    const bool is_dimacs_tag = (cell == "e" || cell == "a") && cell == edges.back().cells[0];
    const std::optional<Number> second = parse_number(record.cells[1]);
    if (!second || second->mark != Mark::none) return false;
    return number ? number->value != std::floor(number->value) : parse_date(cell) || is_dimacs_tag;
  };
  if (mostly(edges, starts_with_no_node)) {
    return fmt::format("has a first column of cells like {}, which seem to be no nodes",
                       excerpt(edges.front().cells[0]));
  }
  return std::nullopt;
}

EdgeLayout find_edge_layout(const TextContent& content, const EdgeListOptions& options) {
  EdgeLayout layout{.dialect = {.delimiter = options.delimiter ? *options.delimiter : find_delimiter(content),
                                .comments = true,
                                .keeps_errors = !options.in_file_order}};
  const std::vector<Record> records = first_records(content, layout.dialect);
  layout.width = usual_width(records);
  layout.numbered_nodes = mostly(records, [](const Record& record) { return numbered_ends(record) == 2; });
  const bool weighted = mostly(records, [](const Record& r) { return r.cells.size() > 2 && is_number(r.cells[2]); });
  if (content.text().starts_with("%%MatrixMarket")) {
    layout.skipped_records = 1;  // It holds the matrix's size.
    return layout;
  }
  if (options.header == false) return layout;

  const std::span<const Record> opening = std::span(records).first(std::min(records.size(), most_skipped));
  layout.named_columns = find_named_columns(opening, options, layout);
  if (layout.named_columns) return layout;
  if (has_unnamed_index(records)) {
    return {.dialect = layout.dialect,
            .skipped_records = 1,
            .width = records.front().cells.size(),
            .from = 1,
            .to = 2,
            .named_columns = true,
            .numbered_nodes = layout.numbered_nodes};
  }
  const auto is_title = [&](const Record& record) {
    const size_t width = width_before_remarks(record.cells);
    if (layout.numbered_nodes && !is_number(record.cells[0])) {
      // One stray word beside a node's number is a fault in an edge, but "Rows: 12" is a title.
      return numbered_ends(record) == 0 || width != layout.width || record.cells[0].ends_with(':');
    }
    if (layout.numbered_nodes) return width > layout.width && numbered_ends(record) < 2;
    // An edge that alone has or lacks a weight is a fault too, and must not be skipped.
    if (width != layout.width) return !names_known_node(record, records, layout.width);
    return weighted && !is_number(record.cells[2]);
  };
  layout.skipped_records = std::ranges::find_if_not(opening, is_title) - opening.begin();
  const bool skipped_header =
      layout.skipped_records > 0 && opening[layout.skipped_records - 1].cells.size() == layout.width;
  if (options.header == true && !skipped_header) ++layout.skipped_records;
  if (layout.skipped_records == 0 && !records.empty() && !options.in_file_order)
    follow_commented_header(content, records.front(), options, layout);
  return layout;
}

}  // namespace lockstep
