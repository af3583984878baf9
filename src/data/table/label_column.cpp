#include "data/table/label_column.hpp"

#include <algorithm>
#include <array>

#include "data/table/column_checks.hpp"
#include "data/table/parsing/cells.hpp"
#include "data/table/table_source.hpp"
#include "lockstep/core/text.hpp"
#include "lockstep/data/inheritance.hpp"

namespace lockstep {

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

WantedColumn label_to_fit(size_t place, const TargetRequest& targets, bool declared_categorical) {
  return {.place = place,
          .kind = targets.wants_quantities() ? std::nullopt : std::optional(ColumnKind::category),
          .markers_are_words = declared_categorical};
}

bool has_markers_as_words(const std::string& column, std::span<const std::string> trained, const CsvOptions& options) {
  return std::ranges::any_of(trained, stands_for_missing) ||
         std::ranges::any_of(options.categorical, [&](const std::string& name) { return fold(name) == fold(column); });
}

WantedColumn trained_label(const Header& header, const TableEncoding& trained, const CsvOptions& options,
                           const SourceRequest& request) {
  return {.place = header.place_of(options.label.value_or(trained.label), "the label"),
          .kind = request.targets.wants_quantities() ? ColumnKind::number : ColumnKind::category,
          .markers_are_words = has_markers_as_words(trained.label, request.encoding->class_names, options)};
}

void align_numbered_columns(Header& header, const TableEncoding& features, SourceUse use, const std::string& file) {
  const size_t width = header.names().size();
  if (width == features.columns) return;
  if (use != SourceUse::predict || width + 1 != features.columns) {
    refuse("{} has {} and no header, but the training file had {}.\n  Give it the same columns, in the same order.",
           file, count_of(width, "column"), features.columns);
  }
  header.skip_number(std::strtoul(features.label.c_str(), nullptr, 10));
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

std::optional<int32_t> ignored_category(const Column& label, const SourceRequest& request) {
  if (!request.targets.wants_classes() || !request.targets.ignore_index) return std::nullopt;
  const int64_t mark = *request.targets.ignore_index;
  const std::vector<int32_t> matches = match_categories(label, std::array{std::to_string(mark)}, true);
  const auto found = std::ranges::find(matches, 0);
  if (found == matches.end()) return std::nullopt;
  const auto category = static_cast<int32_t>(found - matches.begin());

  // A run keeps the classes that it began with, and the mark must not be the number of another class.
  const Encoding* known = request.encoding != nullptr ? request.encoding : request.begun_with;
  if (known != nullptr && match_categories(label, known->class_names, true)[category] >= 0) return std::nullopt;
  const int64_t classes = known != nullptr ? std::ssize(known->class_names) : std::ssize(label.categories) - 1;
  return mark >= 0 && mark < classes ? std::nullopt : std::optional(category);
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
  encoding.class_names = classes_with(std::move(encoding.class_names), request.reading.inheritance.get());
  return encoding;
}

std::vector<float> encode_targets(const Table& table, const Encoding& encoding, bool case_sensitive,
                                  const SourceRequest& request) {
  if (request.use == SourceUse::predict) return std::vector<float>(table.rows());
  const Column& label = table.columns.back();
  std::vector<int32_t> classes = match_categories(label, encoding.class_names, case_sensitive);
  const std::optional<int32_t> ignored = ignored_category(label, request);
  for (int32_t index = 0; index < std::ssize(classes); ++index) {
    if (index == ignored) classes[index] = static_cast<int32_t>(request.targets.ignore_index.value_or(0));
    if (index == ignored || classes[index] >= 0) continue;
    const Category& category = label.categories[index];
    refuse("{}: {} is not a class of the training data, which has {}.\n  Correct it, or remove the row.",
           table.describe_cell(category.line, label), excerpt(category.name), list_some(encoding.class_names));
  }
  std::vector<float> targets(table.rows());
  for (size_t row = 0; row < targets.size(); ++row) {
    const double value = table.row(row).back();
    targets[row] = static_cast<float>(label.kind == ColumnKind::category
                                          ? classes[static_cast<size_t>(value)]
                                          : (value - encoding.target_offset) / encoding.target_scale);
  }
  return targets;
}

TensorType label_type(const TargetRequest& targets) {
  return targets.wants_classes() ? TensorType{.dtype = DType::i32} : TensorType{.shape = {1}};
}

void write_label(float label, const TensorType& type, std::span<std::byte> into) {
  if (type.dtype == DType::i32) {
    elements_of<int32_t>(into).front() = static_cast<int32_t>(label);
  } else {
    elements_of<float>(into).front() = label;
  }
}

}  // namespace lockstep
