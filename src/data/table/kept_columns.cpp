#include "data/table/kept_columns.hpp"

namespace lockstep {

std::vector<KeptColumn> keep_columns(const TextContent& content, Dialect dialect, std::span<const std::string> names,
                                     std::span<const size_t> places, std::span<const int64_t> lines) {
  std::vector<KeptColumn> columns;
  columns.reserve(places.size());
  for (const size_t place : places) columns.push_back({.name = names[place]});
  dialect.keeps_spaces = true;
  for (RecordReader reader(content, dialect); !places.empty() && !lines.empty() && reader.next();) {
    if (reader.line() != lines.front()) continue;
    lines = lines.subspan(1);
    for (size_t i = 0; i < places.size(); ++i) {
      columns[i].cells.emplace_back(places[i] < reader.cells().size() ? reader.cells()[places[i]] : "");
    }
  }
  return columns;
}

std::vector<KeptColumn> keep_columns(const TextContent& content, const Header& header,
                                     std::span<const std::string> names, std::span<const int64_t> lines) {
  std::vector<size_t> places;
  places.reserve(names.size());
  for (const std::string& name : names) places.push_back(header.place_of(name, "named by --keep"));
  return keep_columns(content, header.dialect(), header.names(), places, lines);
}

}  // namespace lockstep
