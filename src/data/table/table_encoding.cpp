#include "data/table/table_encoding.hpp"

#include <nlohmann/json.hpp>

#include <algorithm>
#include <cmath>

#include "lockstep/core/json_count.hpp"
#include "lockstep/data/table_cell.hpp"

namespace lockstep {
namespace {

constexpr const char* columns_file = "columns.json";
// In the order of `ColumnKind`.
constexpr std::array<std::string_view, 3> kind_names{"number", "date", "category"};

/// Calls `visit(column, value)` for each value that is there, in the rows that are not held out.
template <typename Visit>
void for_each_training_value(const Table& table, std::span<const int64_t> held_out, const Visit& visit) {
  for (size_t row = 0; row < table.rows(); ++row) {
    if (!held_out.empty() && held_out.front() == static_cast<int64_t>(row)) {
      held_out = held_out.subspan(1);
      continue;
    }
    const std::span<const double> values = table.row(row);
    for (size_t column = 0; column < values.size(); ++column) {
      if (!std::isnan(values[column])) visit(column, values[column]);
    }
  }
}

/// Sums about the first value, so that a large mean does not swallow the spread, and a constant has none at all.
struct Moments {
  double origin = 0;
  double count = 0;
  double sum = 0;
  double squares = 0;

  void add(double value) {
    if (count++ == 0) origin = value;
    sum += value - origin;
    squares += (value - origin) * (value - origin);
  }
};

Feature read_feature(const Json& json) {
  const auto* kind = std::ranges::find(kind_names, json.at("kind").get<std::string>());
  if (kind == kind_names.end())
    refuse("the checkpoint's {} has a kind of column that this lockstep does not know", columns_file);
  return {.name = json.at("name"),
          .kind = static_cast<ColumnKind>(kind - kind_names.begin()),
          .mean = json.value("mean", 0.0),
          .deviation = json.value("std", 1.0),
          .categories = json.value("categories", std::vector<std::string>{})};
}

}  // namespace

std::vector<Feature> fit_features(const Table& table, std::span<const int64_t> held_out) {
  std::vector<Moments> moments(table.columns.size());
  std::vector<std::vector<char>> seen;
  seen.reserve(table.columns.size());
  for (const Column& column : table.columns) seen.emplace_back(column.categories.size());
  for_each_training_value(table, held_out, [&](size_t column, double value) {
    if (seen[column].empty()) {
      moments[column].add(value);
    } else {
      seen[column][static_cast<size_t>(value)] = 1;
    }
  });

  std::vector<Feature> features;
  for (size_t i = 0; i < table.columns.size(); ++i) {
    const Column& column = table.columns[i];
    Feature& feature = features.emplace_back(Feature{.name = column.name, .kind = column.kind});
    for (size_t category = 0; category < seen[i].size(); ++category) {
      if (seen[i][category] != 0) feature.categories.push_back(column.categories[category].name);
    }
    const auto [origin, count, sum, squares] = moments[i];
    if (count == 0) continue;
    const double variance = (squares - (sum * sum / count)) / count;
    feature.mean = origin + (sum / count);
    feature.deviation = variance > 0 ? std::sqrt(variance) : 1;
  }
  return features;
}

Json to_json(const TableEncoding& table) {
  Json inputs = Json::array();
  for (const Feature& feature : table.features) {
    Json& json =
        inputs.emplace_back(Json{{"name", feature.name}, {"kind", kind_names.at(static_cast<size_t>(feature.kind))}});
    if (feature.kind == ColumnKind::category) {
      json["categories"] = feature.categories;
    } else {
      json["mean"] = feature.mean;
      json["std"] = feature.deviation;
    }
  }
  return {{"label", table.label},
          {"inputs", std::move(inputs)},
          {"case_sensitive", table.case_sensitive},
          {"columns", table.columns},
          {"delimiter", std::string(1, table.delimiter)},
          {"decimal", std::string(table.decimal ? 1 : 0, table.decimal.value_or('.'))}};
}

TableEncoding table_encoding_from(const Json& json) {
  TableEncoding table{.label = json.at("label"),
                      .case_sensitive = json.at("case_sensitive"),
                      .columns = static_cast<size_t>(count_in(json.at("columns"))),
                      .delimiter = json.at("delimiter").get<std::string>()[0]};
  if (const std::string decimal = json.at("decimal"); !decimal.empty()) table.decimal = decimal.front();
  for (const Json& feature : json.at("inputs")) table.features.push_back(read_feature(feature));
  return table;
}

void add_to(Encoding& encoding, const TableEncoding& table) {
  encoding.files[columns_file] = to_json(table).dump(2) + '\n';
}

std::optional<TableEncoding> table_encoding_of(const Encoding& encoding) try {
  const auto file = encoding.files.find(columns_file);
  if (file == encoding.files.end()) return std::nullopt;
  return table_encoding_from(parse_json(file->second, columns_file));
} catch (const Json::exception& problem) {
  refuse("the checkpoint's {} is not as lockstep writes it: {}", columns_file, problem.what());
}

std::optional<TableCell> cell_behind(const Encoding& encoding, int64_t input, double value) {
  const std::optional<TableEncoding> table = table_encoding_of(encoding);
  if (!table) return std::nullopt;
  for (const Feature& feature : table->features) {
    if (input == 0 && feature.kind == ColumnKind::number) {
      return TableCell{.column = feature.name, .value = (value * feature.deviation) + feature.mean};
    }
    input -= static_cast<int64_t>(feature.inputs());
  }
  return std::nullopt;
}

}  // namespace lockstep
