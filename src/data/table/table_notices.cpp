#include "data/table/table_notices.hpp"

#include <algorithm>
#include <cmath>
#include <set>

#include "data/table/column_checks.hpp"
#include "data/table/parsing/numbers.hpp"
#include "data/table/parsing/words.hpp"
#include "data/table/table_source.hpp"
#include "lockstep/core/text.hpp"

namespace lockstep {
namespace {

/// A line break within a name would pass for a line of the summary.
std::string shown(const std::string& name) {
  const std::string quoted = excerpt(name);
  return quoted.substr(1, quoted.size() - 2);
}

/// Without a header, what passes for a title may be a damaged row.
std::vector<std::string> describe_titles(const Header& header, const TextContent& content) {
  std::vector<std::string> titles;
  RecordReader reader(content, header.dialect());
  while (header.line() == 0 && titles.size() < header.records_above_rows() && reader.next()) {
    const auto first = std::ranges::find_if(reader.cells(), [](std::string_view cell) { return !cell.empty(); });
    titles.push_back(fmt::format("line {} ({})", reader.line(), excerpt(*first)));
  }
  return titles;
}

Notice warning_about(const Table& table, const Column& column, const std::string& text) {
  return {.text = fmt::format("{}: the column {} {}", table.file, excerpt(column.name), text), .warning = true};
}

}  // namespace

std::string describe_rows(const Table& table, const Header& header, const TextContent& content,
                          const MissingValues& missing) {
  std::string text = fmt::format("{}: {}, separated by {}", table.file, count_of(std::ssize(table.lines), "row"),
                                 describe_delimiter(header.dialect().delimiter));
  if (table.decimal == ',') text += ", with decimal commas";
  if (content.charset() != "UTF-8") text += fmt::format(", in {}", content.charset());
  if (header.line() > 1) text += fmt::format(", below the header in line {}", header.line());
  if (!table.guessed_reading.empty())
    text += fmt::format("\n  read: {}. If that is wrong, set \"decimal\"", table.guessed_reading);
  if (const std::vector<std::string> titles = describe_titles(header, content); !titles.empty())
    text += "\n  skipped above the rows: " + list_some(titles);
  if (table.repeated_headers > 0)
    text += fmt::format("\n  skipped: {}", count_of(table.repeated_headers, "repeated header"));
  if (missing.dropped_rows > 0) {
    text +=
        fmt::format("\n  dropped: {} of {} for missing values, the first in {}", count_of(missing.dropped_rows, "row"),
                    std::ssize(table.lines) + missing.dropped_rows, missing.first);
  }
  if (missing.filled_cells > 0) {
    text += fmt::format("\n  imputed: {}, with the training mean or as no category",
                        count_of(missing.filled_cells, "missing value"));
  }
  return text;
}

std::string describe_label(const Column& label, const Encoding& encoding) {
  if (label.kind != ColumnKind::category) {
    if (encoding.target_offset == 0 && encoding.target_scale == 1)
      return fmt::format("{}, a number", shown(label.name));
    return fmt::format(
        "{}, a number with mean {:.6g} and deviation {:.6g}. The loss is in deviations, rmse in its own units",
        shown(label.name), encoding.target_offset, encoding.target_scale);
  }
  std::vector<std::string> classes;
  classes.reserve(label.categories.size());
  const std::set<std::string_view> names(encoding.class_names.begin(), encoding.class_names.end());
  std::string ignored;
  for (const Category& category : label.categories) {
    const std::string text = fmt::format("{} ({})", shown(category.name), category.count);
    if (names.contains(category.name)) {
      classes.push_back(text);
    } else {
      ignored = "; ignored: " + text;
    }
  }
  return fmt::format("{}, with {} {}: {}{}", shown(label.name), classes.size(),
                     classes.size() == 1 ? "class" : "classes", list_some(classes), ignored);
}

std::string describe_columns(const Table& table, const Header& header, const TableEncoding& features,
                             const Encoding& encoding) {
  std::vector<const Column*> read(header.names().size());
  for (const Column& column : table.columns) read[column.place] = &column;
  // In the order of `ColumnKind`.
  constexpr std::array titles{"numbers, standardised", "dates, as numbers", "categories, one-hot", "ignored"};
  std::array<std::vector<std::string>, titles.size()> names;
  for (size_t place = 0; place < read.size(); ++place) {
    if (read[place] == &table.columns.back()) continue;
    const ColumnKind kind = read[place] != nullptr ? read[place]->kind : ColumnKind::empty;
    std::string name = header.names()[place].empty() ? fmt::format("column {}, which has no name", place + 1)
                                                     : shown(header.names()[place]);
    if (kind == ColumnKind::category) name += fmt::format(" ({})", read[place]->categories.size());
    names[static_cast<size_t>(kind)].push_back(name);
  }
  std::string text = "\n  label: " + describe_label(table.columns.back(), encoding);
  for (size_t kind = 0; kind < names.size(); ++kind) {
    if (!names[kind].empty()) text += fmt::format("\n  {}: {}", titles[kind], list_some(names[kind]));
  }
  size_t inputs = 0;
  for (const Feature& feature : features.features) inputs += feature.inputs();
  return fmt::format("{}\n  in all: {}", text, count_of(inputs, "input"));
}

std::vector<Notice> warn_of_columns(const Table& table) {
  constexpr size_t most_warnings = 10;
  std::vector<Notice> warnings;
  for (size_t i = 0; i < table.columns.size() && warnings.size() < most_warnings; ++i) {
    const Column& column = table.columns[i];
    const auto warn = [&](const std::string& text) { warnings.push_back(warning_about(table, column, text)); };
    const auto& categories = column.categories;
    if (column.kind == ColumnKind::empty) warn("has no values, and is ignored");
    if (i + 1 < table.columns.size() && looks_like_row_id(table, i)) {
      warn(
          "looks like a row id: each row has a value of its own.\n  The model may learn it by heart. If so, list it "
          "under \"ignore\".");
    }
    if (const auto merged =
            std::ranges::find_if(categories, [](const Category& c) { return !c.other_spelling.empty(); });
        merged != categories.end() && !parse_number(merged->key)) {
      warn(
          fmt::format("has {} and {}, which are taken for the same.\n  If they differ, set \"case_sensitive\" to true.",
                      excerpt(merged->name), excerpt(merged->other_spelling)));
    }
    const auto lone = std::ranges::find(categories, 1, &Category::count);
    if (i + 1 == table.columns.size() && lone != categories.end() && table.rows() > 10 * categories.size()) {
      warn(fmt::format("has the class {} only once, in line {}. Is it misspelt?", excerpt(lone->name), lone->line));
    }
  }
  return warnings;
}

std::optional<Notice> warn_of_lost_classes(const Table& table, std::span<const Category> before) {
  const Column& label = table.columns.back();
  // What is left keeps its order.
  auto left = label.categories.begin();
  std::vector<std::string> lost;
  for (const Category& category : before) {
    if (left != label.categories.end() && left->key == category.key) {
      ++left;
    } else {
      lost.push_back(excerpt(category.name));
    }
  }
  if (lost.empty()) return std::nullopt;
  return warning_about(
      table, label,
      fmt::format("has lost all rows of {} to missing values.\n  To keep them, set \"missing\" to \"impute\".",
                  list_some(lost, 5)));
}

std::optional<Notice> warn_of_blank_rows(const Table& table, const SourceRequest& request) {
  if (request.use != SourceUse::predict || table.blank_rows == 0 || !request.keep.empty()) return std::nullopt;
  return Notice{.text = fmt::format("{}: there is no prediction for {}, so later ones move up", table.file,
                                    count_of(table.blank_rows, "blank row")),
                .warning = true};
}

std::vector<Notice> warn_of_other_scales(const Table& table, const TableEncoding& features) {
  // At most a sixteenth of the training values lie four deviations out, but a few rows may all be among those.
  const double far_deviations = table.rows() < 10 ? 20 : 4;
  std::vector<Notice> warnings;
  for (size_t i = 0; i < features.features.size(); ++i) {
    const Feature& feature = features.features[i];
    if (feature.kind != ColumnKind::number) continue;
    size_t far = 0;
    size_t example = 0;
    for (size_t row = 0; row < table.rows(); ++row) {
      if (std::abs(table.row(row)[i] - feature.mean) > far_deviations * feature.deviation && far++ == 0) example = row;
    }
    if (2 * far <= table.rows()) continue;
    warnings.push_back(warning_about(
        table, table.columns[i],
        fmt::format(
            "is mostly far from its training values, {:.4g} ± {:.4g}: line {} has {:g}.\n  Check its unit and its "
            "decimal mark.",
            feature.mean, feature.deviation, table.lines[example], table.row(example)[i])));
  }
  return warnings;
}

std::vector<Notice> warn_of_new_categories(const Table& table, const TableEncoding& features) {
  std::vector<Notice> warnings;
  for (size_t i = 0; i < features.features.size(); ++i) {
    const Column& column = table.columns[i];
    const std::vector<int32_t> matches =
        match_categories(column, features.features[i].categories, features.case_sensitive);
    std::vector<std::string> unknown;
    for (size_t category = 0; category < matches.size(); ++category) {
      const Category& found = column.categories[category];
      if (matches[category] < 0) unknown.push_back(fmt::format("{} (line {})", excerpt(found.name), found.line));
    }
    if (unknown.empty()) continue;
    warnings.push_back(warning_about(
        table, column,
        fmt::format("has values that are new since training, and count as no category: {}", list_some(unknown, 5))));
  }
  return warnings;
}

}  // namespace lockstep
