#pragma once

#include "data/table/table.hpp"
#include "lockstep/data/encoding.hpp"

namespace lockstep {

/// How a column becomes inputs: a number or a date as (value - mean) / deviation, and a category as one input for each
/// of `categories`. A missing value and a new category give 0.
struct Feature {
  std::string name;
  ColumnKind kind = ColumnKind::number;
  double mean = 0;
  double deviation = 1;
  std::vector<std::string> categories;

  size_t inputs() const { return kind == ColumnKind::category ? categories.size() : 1; }
};

/// The content of columns.json.
struct TableEncoding {
  std::string label;
  std::vector<Feature> features;  ///< In the order of the model's inputs.
  bool case_sensitive = false;
  /// How the training file was written.
  size_t columns = 0;
  char delimiter = ',';
  std::optional<char> decimal;

  /// For another file: the training file's mark, if that is written alike.
  std::optional<char> likely_decimal(const Header& header) const {
    return header.dialect().delimiter == delimiter && decimal ? decimal : header.usual_decimal();
  }
};

/// One feature for each of the table's columns, from the rows that are not `held_out`.
std::vector<Feature> fit_features(const Table& table, std::span<const int64_t> held_out);

Json to_json(const TableEncoding& table);
/// Throws `Json::exception` for what `to_json` did not write.
TableEncoding table_encoding_from(const Json& json);

void add_to(Encoding& encoding, const TableEncoding& table);
/// None if the training data was not a table.
std::optional<TableEncoding> table_encoding_of(const Encoding& encoding);

}  // namespace lockstep
