#include "data/edges/looks_like_edges.hpp"

#include <algorithm>
#include <array>
#include <vector>

#include "data/edges/edge_layout.hpp"
#include "data/table/parsing/first_rows.hpp"
#include "data/table/parsing/numbers.hpp"
#include "lockstep/core/error.hpp"

namespace lockstep {
namespace {

/// A column with no more values than this could be a label.
constexpr size_t most_label_values = 10;

/// What the lines hold, if they are read as edges.
struct EdgeSurvey {
  size_t edges = 0;
  size_t misfits = 0;  ///< Lines that are no edge.
  Dictionary from;
  Dictionary to;
  Dictionary last;                             ///< Of a last column that is neither end. Only the first few.
  std::vector<std::array<double, 2>> numbers;  ///< The ends, where both are numbers.

  /// Whether the second end rises or falls with the first, beyond chance, as a measurement does with another.
  bool ends_correlate() const {
    const auto count = static_cast<double>(numbers.size());
    std::array<double, 2> mean{};
    for (const auto& [x, y] : numbers) mean = {mean[0] + (x / count), mean[1] + (y / count)};
    double xx = 0;
    double yy = 0;
    double xy = 0;
    for (const auto& [x, y] : numbers) {
      xx += (x - mean[0]) * (x - mean[0]);
      yy += (y - mean[1]) * (y - mean[1]);
      xy += (x - mean[0]) * (y - mean[1]);
    }
    return count > 0 && xy * xy > std::max(0.25, 9 / count) * xx * yy;
  }
  size_t shared_names() const {
    size_t shared = 0;
    for (size_t id = 0; id < from.size(); ++id) shared += to.find(from[id]) ? 1 : 0;
    return shared;
  }
  bool could_be_label(const Dictionary& column) const {
    return column.size() > 1 && column.size() <= most_label_values && edges >= 5 * column.size();
  }
};

/// pandas and numpy.savetxt may write the node 12 as 12.0.
std::string plain(std::string_view cell) { return as_plain_whole_number(cell).value_or(std::string(cell)); }

bool is_edge(std::span<const std::string_view> cells, const EdgeLayout& layout) {
  if (layout.named_columns) return cells.size() >= layout.least_width();
  const auto is_node = [&](std::string_view cell) {
    if (layout.numbered_nodes) return plain(cell).find_first_not_of("0123456789") == std::string::npos;
    const std::optional<Number> number = parse_number(cell);
    return !number || number->mark == Mark::none;
  };
  const auto is_clause = [](std::string_view cell) { return std::ranges::count(cell, ' ') > 4; };
  return width_before_remarks(cells) == layout.width && std::ranges::all_of(cells.first(2), is_node) &&
         std::ranges::none_of(cells.first(2), is_clause) &&
         std::ranges::all_of(cells.first(layout.width).subspan(2), is_quantity);
}

EdgeSurvey survey_edges(const TextContent& content, const EdgeLayout& layout) try {
  constexpr size_t enough_lines = 1'000'000;
  EdgeSurvey survey;
  RecordReader reader(content, layout.dialect);
  for (size_t skipped = 0; skipped < layout.skipped_records; ++skipped) reader.next();
  while (survey.edges + survey.misfits < enough_lines && reader.next()) {
    const auto cells = reader.cells().first(reader.width());
    if (!is_edge(cells, layout)) {
      ++survey.misfits;
      continue;
    }
    ++survey.edges;
    survey.from.add(plain(cells[layout.from]));
    survey.to.add(plain(cells[layout.to]));
    const std::optional<Number> from = parse_number(cells[layout.from]);
    const std::optional<Number> to = parse_number(cells[layout.to]);
    if (from && to) survey.numbers.push_back({from->value, to->value});
    if (cells.size() > layout.least_width() && survey.last.size() <= most_label_values)
      survey.last.add(plain(cells.back()));
  }
  return survey;
} catch (const Error&) {
  return {};  // Its quotes are not those of a list.
}

/// As in SNAP's "node_1,node_2" and "id1,id2", or in "u,v".
bool names_two_nodes(const Record& header) {
  if (header.cells.size() < 2) return false;
  const auto [first, second] = std::minmax({fold(header.cells[0]), fold(header.cells[1])});
  const bool are_twins = first.ends_with('1') && second == first.substr(0, first.size() - 1) + '2';
  return (first == "u" && second == "v") ||
         (are_twins && (header.cells.size() == 2 || first.starts_with("node") || first.starts_with("id")));
}

/// Gephi writes each edge's type, among any number of other columns.
bool has_edge_type(const Record& record) {
  return std::ranges::any_of(
      record.cells, [](const std::string& cell) { return fold(cell) == "directed" || fold(cell) == "undirected"; });
}

/// As in "source,target,rating,time", and not in a table of flights with "origin,dest,distance,delay".
bool names_weight_or_time(const Record& header) {
  constexpr std::array<std::string_view, 5> names{"weight", "rating", "time", "timestamp", "date"};
  return std::ranges::any_of(header.cells,
                             [&](const std::string& cell) { return std::ranges::count(names, fold(cell)) > 0; });
}

}  // namespace

bool looks_like_edges(const TextContent& content, bool named_as_table) {
  const EdgeLayout layout = find_edge_layout(content, {});
  if (layout.named_columns && layout.width == 2) return true;
  const std::vector<Record> records = first_records(content, layout.dialect);
  if (records.size() <= layout.skipped_records) return false;
  if (layout.named_columns && has_edge_type(records[layout.skipped_records])) return true;
  // A weight and a time may follow.
  const size_t widest = layout.named_columns || (layout.numbered_nodes && layout.dialect.delimiter == ' ') ? 4 : 3;
  if (layout.width > widest) return false;
  const bool has_header = layout.skipped_records > 0;
  if (layout.width == 4 && layout.named_columns && has_header &&
      !names_weight_or_time(records[layout.skipped_records - 1])) {
    return false;
  }
  const EdgeSurvey survey = survey_edges(content, layout);
  if (survey.edges < 2 || 10 * survey.misfits > survey.edges) return false;

  const auto [fewer, more] = std::minmax({survey.from.size(), survey.to.size()});
  const size_t shared = survey.shared_names();
  const bool ends_mingle = 4 * shared >= fewer && (fewer > most_label_values || more <= 3 * fewer);
  if (survey.could_be_label(survey.to) && !ends_mingle) return false;
  if (layout.named_columns) return true;
  // Classes count from 0, which is no weight.
  if (survey.could_be_label(survey.last) && survey.last.find("0")) return false;
  if (has_header && names_two_nodes(records[layout.skipped_records - 1])) return true;
  // The ends of a chain or a tree correlate too, but those are the same nodes.
  if (3 * shared < 2 * fewer && survey.ends_correlate()) return false;
  if (layout.numbered_nodes) return !has_header || (!named_as_table && ends_mingle);
  if (named_as_table) return ends_mingle && (!has_header || layout.width == 2);
  // Where no name recurs, or one line does, there is no graph to learn.
  return more > 1 && (shared > 0 || fewer < survey.edges) && (ends_mingle || !survey.could_be_label(survey.from));
}

}  // namespace lockstep
