// A table goes through these steps: its header is found (header.cpp), its cells are scanned (cells.cpp) and understood
// (table.cpp), missing values are dealt with, an encoding is fitted to the training rows, and all rows are encoded.

#include "data/table/csv.hpp"

#include <algorithm>
#include <numeric>
#include <set>

#include "data/table/column_checks.hpp"
#include "data/table/inherited_columns.hpp"
#include "data/table/kept_columns.hpp"
#include "data/table/leaks.hpp"
#include "data/table/outlier_cells.hpp"
#include "data/table/parsing/cells.hpp"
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

size_t find_label(const Header& header, const CsvOptions& options, const TargetRequest& targets,
                  const std::string& file) {
  if (options.label) return header.place_of(*options.label, "the \"label\"");
  if (targets.type == TargetRequest::Type::none) {
    refuse(
        "{} is read as a table, which needs a \"data.train.label\" though the model takes none.\n  Name a column of "
        "classes to leave out, or save the numbers as npy.",
        file);
  }
  refuse("\"data.train.label\" must name the column of {} to predict.\n  Its columns: {}.", file,
         list_some(header.names()));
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
        "the same.",
        table.file, excerpt(column.name), objection->finding, objection->advice);
  }
}

void check_label(const Table& table, const TargetRequest& targets, bool declared_categorical) {
  const Column& label = table.columns.back();
  if (label.kind == ColumnKind::empty || (label.kind == ColumnKind::category && label.categories.empty())) {
    refuse("{}: the label's column {} has no values.", table.file, excerpt(label.name));
  }
  if (targets.wants_quantities()) {
    if (label.kind != ColumnKind::category) return;
    const Category& word = label.categories.back();
    refuse(
        "{}: {} is not a number, but \"{}\" predicts numbers.\n  To predict classes, set \"loss.type\" to "
        "\"cross_entropy\".",
        table.describe_cell(word.line, label), excerpt(word.name), targets.asked_by);
  }
  if (const Category* fraction = find_fractional_category(label); fraction != nullptr && !declared_categorical) {
    refuse(
        "{}: {} is not a class.\n  To predict numbers, set \"loss.type\" to \"mse\". If it is a class, list the column "
        "under \"categorical\".",
        table.describe_cell(fraction->line, label), excerpt(fraction->name));
  }
}

Encoding encode_label(const Column& label, const Feature& fitted, const SourceRequest& request,
                      const std::string& file) {
  Encoding encoding;
  if (!request.targets.as_given) encoding = {.target_offset = fitted.mean, .target_scale = fitted.deviation};
  for (const Category& category : label.categories) encoding.class_names.push_back(category.name);
  if (const std::optional<int32_t> ignored = ignored_category(label, request))
    encoding.class_names.erase(encoding.class_names.begin() + *ignored);
  const TargetRequest& targets = request.targets;
  if (targets.probabilities && label.categories.size() > 2) {
    refuse(
        "{}: the column {} has {} classes, but \"{}\" tells two apart: {}.\n  Set \"loss.type\" to "
        "\"cross_entropy\".",
        file, excerpt(label.name), label.categories.size(), targets.asked_by, list_some(encoding.class_names));
  }
  return encoding;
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
  wanted.columns.push_back(
      {.place = label,
       .kind = request.targets.wants_quantities() ? std::nullopt : std::optional(ColumnKind::category),
       .markers_are_words = categorical.contains(label)});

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
  encoding.class_names = classes_with(std::move(encoding.class_names), request.reading.inheritance.get());
  add_to(encoding, features);
  opened.notices.insert(opened.notices.begin(), {.text = describe_rows(table, header, content, missing) +
                                                         describe_columns(table, header, features, encoding)});
  opened.source = encode_table(std::move(table), features, columns, encoding, request);
  return opened;
}

/// Without names, only a column's place tells what it is.
void align_numbered_columns(Header& header, const TableEncoding& features, SourceUse use, const std::string& file) {
  const size_t width = header.names().size();
  if (width == features.columns) return;
  if (use != SourceUse::predict || width + 1 != features.columns) {
    refuse("{} has {} and no header, but the training file had {}.\n  Give it the same columns, in the same order.",
           file, count_of(width, "column"), features.columns);
  }
  header.skip_number(std::strtoul(features.label.c_str(), nullptr, 10));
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

  const bool written_alike = header.dialect().delimiter == features->delimiter && features->decimal;
  TableRequest wanted{.likely_decimal = written_alike ? features->decimal : header.usual_decimal()};
  constexpr std::string_view role = "an input of the model";
  header.require(names, role);
  const auto markers_are_words = [&](const std::string& column, const std::vector<std::string>& trained) {
    return std::ranges::any_of(trained, stands_for_missing) ||
           std::ranges::any_of(options.categorical,
                               [&](const std::string& name) { return fold(name) == fold(column); });
  };
  for (const Feature& feature : features->features) {
    wanted.columns.push_back({.place = header.place_of(feature.name, role),
                              .kind = feature.kind,
                              .markers_are_words = markers_are_words(feature.name, feature.categories)});
  }
  if (request.use != SourceUse::predict) {
    wanted.columns.push_back({.place = header.place_of(options.label.value_or(features->label), "the label"),
                              .kind = request.targets.wants_quantities() ? ColumnKind::number : ColumnKind::category,
                              .markers_are_words = markers_are_words(features->label, request.encoding->class_names)});
  }
  Table table = read_table(content, header, wanted, options);
  const MissingValues missing = apply_missing_policy(table, options.missing, request.use);

  OpenedSource opened{.notices = warn_of_new_categories(table, *features)};
  std::ranges::move(warn_of_other_scales(table, *features), std::back_inserter(opened.notices));
  if (request.use == SourceUse::predict && table.blank_rows > 0 && request.keep.empty()) {
    opened.notices.push_back({.text = fmt::format("{}: there is no prediction for {}, so later ones move up",
                                                  table.file, count_of(table.blank_rows, "blank row")),
                              .warning = true});
  }
  opened.notices.insert(opened.notices.begin(), {.text = describe_rows(table, header, content, missing)});
  std::vector<size_t> kept;
  kept.reserve(request.keep.size());
  for (const std::string& name : request.keep) kept.push_back(header.place_of(name, "named by --keep"));
  opened.kept = keep_columns(content, header.dialect(), header.names(), kept, table.lines);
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
