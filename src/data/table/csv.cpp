// A table goes through these steps: its header is found (header.cpp), its cells are scanned (cells.cpp) and understood
// (table.cpp), missing values are dealt with, an encoding is fitted to the training rows, and all rows are encoded.

#include "data/table/csv.hpp"

#include <algorithm>
#include <numeric>
#include <set>

#include "data/table/column_checks.hpp"
#include "data/table/inherited_columns.hpp"
#include "data/table/kept_columns.hpp"
#include "data/table/label_column.hpp"
#include "data/table/leaks.hpp"
#include "data/table/outlier_cells.hpp"
#include "data/table/parsing/words.hpp"
#include "data/table/table_notices.hpp"
#include "data/table/table_source.hpp"
#include "lockstep/core/text.hpp"

namespace lockstep {
namespace {

std::set<size_t> places_of(const Header& header, std::span<const std::string> names, std::string_view role) {
  header.require(names, role);
  std::set<size_t> places;
  for (const std::string& name : names) places.insert(header.place_of(name, role));
  return places;
}

/// The inputs by name, so that the file's order changes nothing, and then the label.
std::vector<WantedColumn> choose_columns(const Header& header, size_t label, const std::set<size_t>& categorical,
                                         const CsvOptions& options) {
  header.require(options.ignore, "listed under \"ignore\"");
  std::set<std::string> ignored;
  for (const std::string& name : options.ignore) ignored.insert(fold(name, options.case_sensitive));
  std::map<WordOrder, WantedColumn> by_name;
  for (size_t place = 0; place < header.names().size(); ++place) {
    const std::string& name = header.names()[place];
    const std::string key = fold(name, options.case_sensitive);
    if (place == label || key.empty() || ignored.contains(key)) continue;
    by_name[order_of(key)] = {.place = header.place_of(name, "in its header"),
                              .kind = categorical.contains(place) ? std::optional(ColumnKind::category) : std::nullopt,
                              .markers_are_words = categorical.contains(place)};
  }
  std::vector<WantedColumn> columns;
  columns.reserve(by_name.size());
  for (const auto& [name, column] : by_name) columns.push_back(column);
  return columns;
}

void check_categories(const Table& table, const std::set<size_t>& categorical) {
  for (const Column& column : std::span(table.columns).first(table.columns.size() - 1)) {
    const auto objection = categorical.contains(column.place) ? std::nullopt : objection_to_categories(column);
    if (!objection) continue;
    refuse(
        "{}: the column {} {}.\n  {}\n  Or list it under \"ignore\", or under \"categorical\" to one-hot encode it all "
        "the same. To learn from free text, name its column with \"text\".",
        table.file, excerpt(column.name), objection->finding, objection->advice);
  }
}

OpenedSource open_for_training(const TextContent& content, const CsvOptions& options, const SourceRequest& request) {
  const Header header(content, options, options.label ? std::span(&*options.label, 1) : std::span<const std::string>());
  const size_t label = find_label(header, options, request.targets, content.name());
  const std::set<size_t> categorical = places_of(header, options.categorical, "listed under \"categorical\"");
  TableRequest wanted{.columns = choose_columns(header, label, categorical, options),
                      .likely_decimal = header.usual_decimal()};
  if (wanted.columns.empty())
    refuse("{} has no column to learn from, beside the label {}.", content.name(), excerpt(*options.label));
  const InheritedColumns inherited(request.reading.inheritance.get(), options.case_sensitive);
  inherited.set_kinds(wanted.columns, header);
  wanted.columns.push_back(label_to_fit(label, request.targets, categorical.contains(label)));

  Table table = read_table(content, header, wanted, options);
  check_label(table, request.targets, categorical.contains(label));
  check_categories(table, inherited.with_categories(categorical, header));
  const std::vector<Category> classes = table.columns.back().categories;
  const MissingValues missing = apply_missing_policy(table, options.missing, request.use);

  OpenedSource opened{.notices = warn_of_columns(table)};
  opened.held_out_ids = hold_out_rows(table, request, opened.notices);
  if (const auto warning = warn_of_giveaways(table)) opened.notices.push_back(*warning);
  if (const auto warning = warn_of_lost_classes(table, classes)) opened.notices.push_back(*warning);
  std::vector<Feature> fitted = request.edition() == 1
                                    ? fit_features(table, opened.held_out_ids)
                                    : fit_despite_outliers(table, opened.held_out_ids, opened.notices);
  std::ranges::move(inherited.follow(fitted, table), std::back_inserter(opened.notices));
  TableEncoding features{.label = header.names()[label],
                         .case_sensitive = options.case_sensitive,
                         .columns = header.names().size(),
                         .delimiter = header.dialect().delimiter,
                         .decimal = table.decimal};
  std::vector<size_t> columns;
  for (size_t i = 0; i + 1 < fitted.size(); ++i) {
    if (fitted[i].kind == ColumnKind::empty) continue;
    features.features.push_back(fitted[i]);
    columns.push_back(i);
  }
  Encoding encoding = encode_label(table.columns.back(), fitted.back(), request, table.file);
  add_to(encoding, features);
  opened.notices.insert(opened.notices.begin(), {.text = describe_rows(table, header, content, missing) +
                                                         describe_columns(table, header, features, encoding)});
  opened.source = encode_table(std::move(table), features, columns, encoding, request);
  return opened;
}

OpenedSource open_by_encoding(const TextContent& content, CsvOptions options, const SourceRequest& request) {
  const std::optional<TableEncoding> features = table_encoding_of(*request.encoding);
  if (!features) {
    refuse(
        "{} is a table, but the training data was not, so there are no columns to match.\n  Give it in the format of "
        "\"data.train\".",
        content.name());
  }
  options.case_sensitive = features->case_sensitive;
  std::vector<std::string> names;
  for (const Feature& feature : features->features) names.push_back(feature.name);
  Header header(content, options, names);
  if (!options.header) align_numbered_columns(header, *features, request.use, content.name());

  TableRequest wanted{.likely_decimal = features->likely_decimal(header)};
  constexpr std::string_view role = "an input of the model";
  header.require(names, role);
  for (const Feature& feature : features->features) {
    wanted.columns.push_back({.place = header.place_of(feature.name, role),
                              .kind = feature.kind,
                              .markers_are_words = has_markers_as_words(feature.name, feature.categories, options)});
  }
  if (request.use != SourceUse::predict) wanted.columns.push_back(trained_label(header, *features, options, request));
  Table table = read_table(content, header, wanted, options);
  const MissingValues missing = apply_missing_policy(table, options.missing, request.use);

  OpenedSource opened{.notices = warn_of_new_categories(table, *features)};
  std::ranges::move(warn_of_other_scales(table, *features), std::back_inserter(opened.notices));
  if (const auto warning = warn_of_blank_rows(table, request)) opened.notices.push_back(*warning);
  opened.notices.insert(opened.notices.begin(), {.text = describe_rows(table, header, content, missing)});
  opened.kept = keep_columns(content, header, request.keep, table.lines);
  std::vector<size_t> columns(names.size());
  std::iota(columns.begin(), columns.end(), 0);
  opened.source = encode_table(std::move(table), *features, columns, *request.encoding, request);
  return opened;
}

}  // namespace

OpenedSource open_csv(const TextContent& content, CsvOptions options, const SourceRequest& request) {
  options.first_edition = request.edition() == 1;
  if (request.targets.negatives) {
    refuse("\"{}\" learns from edges, but {} is read as a table.\n  Set \"format\" to \"edges\".",
           request.targets.asked_by, content.name());
  }
  return request.use == SourceUse::train ? open_for_training(content, options, request)
                                         : open_by_encoding(content, options, request);
}

}  // namespace lockstep
