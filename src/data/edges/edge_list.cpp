#include "data/edges/edge_list.hpp"

#include <algorithm>

#include "data/edges/edge_layout.hpp"
#include "data/table/kept_columns.hpp"
#include "data/table/parsing/large_vector.hpp"
#include "data/table/parsing/numbers.hpp"
#include "lockstep/core/error.hpp"
#include "lockstep/core/text.hpp"

namespace lockstep {
namespace {

constexpr std::string_view advice_on_columns =
    R"(Keep two columns, or add a header that calls the nodes' columns "source" and "target".)";

/// Holds a graph of numbered nodes to that, so that a stray word does not become a node unseen.
class StrayNames {
 public:
  void see(std::string_view name, int64_t line) {
    if (parse_number(name)) return;
    if (count_++ > 0) return;
    first_ = name;
    line_ = line;
  }

  void judge(const std::string& file, size_t nodes, std::vector<Notice>& notices) const {
    if (count_ == 0 || (count_ > 1 && 100 * count_ > nodes)) return;
    notices.push_back({.text = fmt::format("{}, line {}: {} is taken for a node, though the other nodes are numbers",
                                           file, line_, excerpt(first_)),
                       .warning = true});
  }

 private:
  size_t count_ = 0;
  std::string first_;
  int64_t line_ = 0;
};

void check_record(const RecordReader& reader, const EdgeLayout& layout, const std::string& file) {
  const std::span<const std::string_view> cells = reader.cells().first(reader.width());
  const size_t width = layout.named_columns ? cells.size() : width_before_remarks(cells);
  if (width < layout.least_width() || width > layout.width || (width < layout.width && !layout.named_columns)) {
    refuse(
        "{}, line {}: there {} {} between {}, but the other lines have {}. It starts with {}.\n"
        "  Put one edge on each line, and a name with spaces in quotes. If the separator is wrong, set \"delimiter\".",
        file, reader.line(), width == 1 ? "is" : "are", count_of(width, "cell"),
        describe_delimiter(layout.dialect.delimiter), layout.width, excerpt(cells.front()));
  }
  for (const size_t place : {layout.from, layout.to}) {
    const std::string_view name = cells[place];
    const bool stands_for_none = name == "NA" || name == "NaN" || name == "nan" || name == "null" || name == "n/a";
    const bool is_error = layout.dialect.keeps_errors && is_spreadsheet_error(name);
    if (name.empty() || is_error || (layout.numbered_nodes && stands_for_none)) {
      refuse("{}, line {}: the node in cell {} is missing: {}.\n  Name it, or remove the line.", file, reader.line(),
             place + 1, excerpt(name));
    }
    if (std::ranges::any_of(name, [](char c) { return c == '\n' || c == '\r'; })) {
      refuse("{}, line {}: the node {} has a line break in its name.\n  Check the quotes.", file, reader.line(),
             excerpt(name));
    }
  }
  if (layout.named_columns || width < 3 || is_quantity(cells[2])) return;
  refuse("{}, line {}: the third cell, {}, is not a weight, so it is unclear which two are the nodes.\n  {}", file,
         reader.line(), excerpt(cells[2]), advice_on_columns);
}

/// "1 -> 2", "1: 2", "1 2;" and "(1, 2)" all split into cells, which are not the nodes' names.
bool has_stray_mark(std::string_view name) {
  const auto leaves_open = [&](char opening, char closing) {
    return name.starts_with(opening) && name.find(closing) == std::string_view::npos;
  };
  return name.find_first_not_of("-<>=") == std::string_view::npos || name == "→" ||
         name.find_last_of(":;,") == name.size() - 1 || leaves_open('(', ')') || leaves_open('[', ']');
}

void refuse_stray_marks(const EdgeList& list, const std::string& file, int64_t first_line) {
  for (const auto end : {&Edge::from, &Edge::to}) {
    if (!std::ranges::all_of(list.edges, [&](const Edge& edge) { return has_stray_mark(list.nodes[edge.*end]); }))
      continue;
    refuse(
        "{}, line {}: {} would be taken for a node, and every edge has a mark like it.\n"
        "  Write only the two names on each line, with a space or a comma between them.",
        file, first_line, excerpt(list.nodes[list.edges.front().*end]));
  }
}

/// Among named nodes, a header shows only as a first edge that is alone in touching no other.
bool starts_with_lone_edge(const EdgeList& list) {
  std::vector<int64_t> degrees(list.nodes.size());
  for (const auto [from, to] : list.edges) {
    ++degrees[from];
    ++degrees[to];
  }
  const auto is_alone = [&](const Edge& edge) { return degrees[edge.from] == 1 && degrees[edge.to] == 1; };
  return list.edges.size() > 2 && is_alone(list.edges.front()) && std::ranges::count_if(list.edges, is_alone) == 1;
}

/// Whether the first edge's names count the nodes and the edges below it. Some of those nodes may have no edge.
bool starts_with_counts(const EdgeList& list) {
  // Among fewer, a true edge would too often fit by chance.
  constexpr int64_t fewest_edges = 10;
  const int64_t edges_below = std::ssize(list.edges) - 1;
  const int64_t fewest_nodes_below = static_cast<int64_t>(list.nodes.size()) - 2;
  const std::optional<Number> nodes = parse_number(list.nodes[list.edges.front().from]);
  const std::optional<Number> edges = parse_number(list.nodes[list.edges.front().to]);
  return nodes && edges && edges_below >= fewest_edges && edges->value == edges_below &&
         nodes->value >= fewest_nodes_below;
}

bool starts_with_trained_nodes(const EdgeList& list, const EdgeListOptions& options) {
  const auto [from, to] = list.edges.front();
  int found = 0;
  for (std::string_view rest = options.trained_nodes; !rest.empty();) {
    const std::string_view name = take_line(rest);
    const std::string key = options.key_of(name).value_or(std::string(name));
    found += (key == list.nodes[from] ? 1 : 0) + (key == list.nodes[to] ? 1 : 0);
  }
  return found == 2;
}

/// Why the first edge seems to be none.
std::optional<std::string_view> sign_of_header(const EdgeList& list, const EdgeLayout& layout) {
  if (starts_with_counts(list)) return "they count the nodes and the edges";
  if (!layout.numbered_nodes && starts_with_lone_edge(list)) return "no edge names either";
  return std::nullopt;
}

/// Without a header, the columns are "1", "2" and so on.
std::vector<KeptColumn> keep_edge_columns(const TextContent& content, const EdgeLayout& layout,
                                          std::vector<std::string> names, std::span<const std::string> keep,
                                          std::span<const int64_t> lines) {
  while (names.size() < layout.width) names.push_back(std::to_string(names.size() + 1));
  std::vector<size_t> places;
  for (const std::string& name : keep) {
    const auto found = std::ranges::find(names, fold(name), [](const std::string& other) { return fold(other); });
    if (found == names.end()) {
      refuse("{} has no column {}, which is named by --keep.\n  Its columns: {}.", content.name(), excerpt(name),
             list_some(names));
    }
    places.push_back(found - names.begin());
  }
  return keep_columns(content, layout.dialect, names, places, lines);
}

EdgeList read_edges(const TextContent& content, const EdgeLayout& layout, const EdgeListOptions& options) {
  constexpr size_t most_nodes = 1'000'000'000;
  EdgeList list;
  RecordReader reader(content, layout.dialect);
  std::vector<std::string> skipped;
  std::vector<std::string> header;
  const auto skip = [&] {
    skipped.push_back(fmt::format("line {} ({})", reader.line(), excerpt(reader.cells().front())));
  };
  while (skipped.size() < layout.skipped_records && reader.next()) {
    skip();
    header.assign(reader.cells().begin(), reader.cells().end());
  }
  if (!layout.named_columns && (reader.width() != layout.width || header.empty() || parse_number(header[1])))
    header.clear();
  if (!layout.named_columns && !header.empty()) list.end_names = {header[0], header[1]};
  reserve_on_huge_pages(list.edges, estimate_rows(reader.rest(), layout.width));
  StrayNames strays;
  const auto id_of = [&](std::string_view name) {
    const size_t known = list.nodes.size();
    if (known >= most_nodes)
      refuse("{} has more than {}, which is the limit.", content.name(), count_of(known, "node"));
    const std::optional<std::string> key = options.key_of(name);
    const int32_t id = list.nodes.add(key ? *key : name);
    if (list.nodes.size() == known) return id;
    if (key && *key != name && !is_ascii(name)) list.spellings.emplace(id, name);
    if (layout.numbered_nodes) strays.see(name, reader.line());
    return id;
  };
  std::vector<int64_t> lines;  // Of the first edge alone, unless columns are kept.
  while (reader.next()) {
    // Files that were joined end to end keep their headers.
    if (layout.named_columns && std::ranges::equal(reader.cells(), header)) {
      skip();
      continue;
    }
    // The nodes of a large graph do not fit in the cache.
    if (reader.cells().size() >= layout.least_width()) {
      for (const size_t place : {layout.from, layout.to}) list.nodes.foresee(reader.cells()[place]);
    }
    check_record(reader, layout, content.name());
    if (lines.empty() || !options.keep.empty()) lines.push_back(reader.line());
    list.edges.push_back({.from = id_of(reader.cells()[layout.from]), .to = id_of(reader.cells()[layout.to])});
  }
  if (list.edges.empty()) refuse("{} has no edges.\n  Write two node names on each line.", content.name());
  refuse_stray_marks(list, content.name(), lines.front());
  list.kept = keep_edge_columns(content, layout, header, options.keep, lines);

  std::string summary =
      fmt::format("{}: {} between {}, separated by {}", content.name(), count_of(std::ssize(list.edges), "edge"),
                  count_of(list.nodes.size(), "node"), describe_delimiter(layout.dialect.delimiter));
  if (reader.comment_lines() > 0) skipped.push_back(count_of(reader.comment_lines(), "comment line"));
  if (!skipped.empty()) summary += "\n  skipped: " + list_some(skipped);
  if (layout.width > 2) summary += "\n  weights and other columns are not used: each edge counts the same";
  list.notices.push_back({.text = summary});
  strays.judge(content.name(), list.nodes.size(), list.notices);
  return list;
}

}  // namespace

std::optional<std::string> EdgeListOptions::key_of(std::string_view name) const {
  return merges_unicode_forms && !is_ascii(name) ? fold(name, /*keep_case=*/true) : as_plain_whole_number(name);
}

EdgeList read_edge_list(const TextContent& content, const EdgeListOptions& options) {
  EdgeLayout layout = find_edge_layout(content, options);
  const std::optional<std::string> doubt = doubt_about_columns(content, layout);
  if (doubt && options.header != false) {
    refuse(
        "{} {}, so it is unclear which two are the nodes.\n  {} If there is no header and they are the first two, set "
        "\"header\" to false.",
        content.name(), *doubt, advice_on_columns);
  }
  EdgeList list = read_edges(content, layout, options);
  if (doubt) {
    list.notices.push_back(
        {.text = fmt::format("{} {}. Its first two columns are taken for the nodes", content.name(), *doubt),
         .warning = true});
  }
  const std::optional<std::string_view> sign =
      options.header || layout.named_columns ? std::nullopt : sign_of_header(list, layout);
  if (!sign || starts_with_trained_nodes(list, options)) return list;
  ++layout.skipped_records;
  EdgeList below = read_edges(content, layout, options);
  const auto [from, to] = list.edges.front();
  below.notices.push_back(
      {.text = fmt::format("{}: {} and {} are taken for a header, since {}.\n"
                           "  Set \"header\" to true to say so, or to false if they are nodes.",
                           content.name(), excerpt(list.nodes[from]), excerpt(list.nodes[to]), *sign),
       .warning = true});
  return below;
}

}  // namespace lockstep
