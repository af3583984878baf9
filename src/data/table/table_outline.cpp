#include "data/table/table_outline.hpp"

#include <algorithm>
#include <cmath>
#include <set>

#include "data/table/column_checks.hpp"
#include "data/table/parsing/first_rows.hpp"
#include "data/table/parsing/numbers.hpp"
#include "data/table/parsing/words.hpp"
#include "data/table/text/free_text.hpp"
#include "lockstep/core/error.hpp"
#include "lockstep/core/text.hpp"
#include "lockstep/data/targets.hpp"

namespace lockstep {
namespace {

/// The likeliest first.
constexpr auto label_names = std::to_array<std::string_view>(
    {"label", "target", "class", "y", "outcome", "species", "survived", "diagnosis", "labels", "sentiment"});
/// Beside a text, these tell too, also as the end of a name.
constexpr auto text_label_names = std::to_array<std::string_view>(
    {"label", "sentiment", "polarity", "emotion", "intent", "rating", "stars", "score", "category", "topic"});
/// Beside these, NA is North America.
constexpr auto regions = std::to_array<std::string_view>(
    {"africa", "anz", "apac", "apj", "asia", "emea", "eur", "europe", "latam", "mea", "mena", "oce", "oceania", "row"});
/// A label of whole numbers with more values than this is a quantity.
constexpr size_t most_numbered_classes = 20;

/// Values that seldom recur, as names and remarks do, or sentences. One-hot, each would only be learnt by heart.
bool looks_like_free_text(const Column& column) {
  const auto values = std::ssize(column.categories);
  int64_t cells = 0;
  int64_t commonest = 0;  // Such as "none".
  int64_t sentences = 0;
  for (const Category& category : column.categories) {
    cells += category.count;
    commonest = std::max(commonest, category.count);
    sentences += std::ranges::count(category.key, ' ') >= 3 || category.key.size() >= 40 ? 1 : 0;
  }
  const bool is_wordy = 2 * sentences > values;
  if (values <= (is_wordy ? 5 : 20)) return false;
  return (is_wordy && values > 100) || cells - commonest < (is_wordy && values > 20 ? 10 : 2) * values;
}

/// Why a column would teach the model nothing, or nonsense.
std::optional<std::string> fault_of(const Table& table, size_t index) {
  const Column& column = table.columns[index];
  size_t missing = 0;
  for (size_t row = 0; row < table.rows(); ++row) missing += std::isnan(table.row(row)[index]) ? 1 : 0;
  if (10 * missing > 9 * table.rows()) return "is nearly empty.";
  if (const auto objection = objection_to_categories(column)) return objection->finding + ". " + objection->advice;
  if (column.has_mixed_units) return "has numbers in more than one unit.";
  // A column of 1, 2, 3 and so on is no row id if it is all there is to learn from.
  const bool stands_alone = table.columns.size() == 2 && column.kind == ColumnKind::number;
  if (!stands_alone && looks_like_row_id(table, index)) return "looks like a row id: each row has a value of its own.";
  if (!looks_like_free_text(column)) return std::nullopt;
  return fmt::format("looks like free text: it has {}, such as {}. To learn from it alone, name it with --text.",
                     count_of(std::ssize(column.categories), "different value"),
                     excerpt(column.categories.back().name));
}

bool is_useless(const Table& table, size_t column) { return fault_of(table, column).has_value(); }

/// Whether it has whole numbers alone, and few of them.
bool has_numbered_classes(const Table& table, size_t column) {
  if (table.columns[column].kind != ColumnKind::number) return false;
  std::set<double> values;
  for (size_t row = 0; row < table.rows(); ++row) {
    const double value = table.row(row)[column];
    if (std::isnan(value)) continue;
    values.insert(value);
    if (value != std::floor(value) || values.size() > most_numbered_classes) return false;
  }
  return 2 * values.size() <= table.rows();
}

/// A column with a telling name, or else the last that can be one, unless only the first holds words.
size_t guess_label(const Table& table, std::optional<size_t> text) {
  for (const std::string_view name : label_names) {
    const auto named = std::ranges::find(table.columns, name, [](const Column& column) { return fold(column.name); });
    const size_t index = named - table.columns.begin();
    if (index < table.columns.size() && index != text) return index;
  }
  const auto can_be = [&](size_t index) {
    const ColumnKind kind = table.columns[index].kind;
    if (index == text || (text && kind == ColumnKind::date)) return false;
    return kind == ColumnKind::number || !is_useless(table, index);
  };
  size_t last = table.columns.size() - 1;
  while (last > 0 && !can_be(last)) --last;
  if (text) {
    for (const std::string_view name : text_label_names) {
      for (size_t index = 0; index < table.columns.size(); ++index) {
        if (fold(table.columns[index].name).ends_with(name) && can_be(index)) return index;
      }
    }
    return last == text ? table.columns.size() - 1 : last;
  }
  const bool only_first_has_words = table.columns.front().kind == ColumnKind::category && !is_useless(table, 0) &&
                                    std::ranges::count(table.columns, ColumnKind::category, &Column::kind) == 1;
  return only_first_has_words && !has_numbered_classes(table, last) ? 0 : last;
}

/// Whether NA among a label's `classes` is one more, as it is among EU and APAC, and not a lack of one.
bool is_na_a_class(const TextContent& content, const Table& table, const Column& label,
                   std::span<const Category> classes) {
  const auto na = std::ranges::find(label.categories, "NA", &Category::name);
  const auto is_answer = [](const Category& one) { return one.key == "yes" || one.key == "true"; };
  if (na == label.categories.end() || label.markers.size() > 1 || std::ranges::any_of(classes, is_answer)) return false;
  // R quotes every word, and so tells the word "NA" from the bare NA of a gap.
  const auto is_quoted = [&](const Category& one) {
    return content.text().find('"' + one.name + '"') != std::string_view::npos;
  };
  if (std::ranges::all_of(classes, is_quoted) && !is_quoted(*na)) return false;
  const auto is_region = [](const Category& one) {
    const bool is_code =
        one.name.size() == 2 && std::ranges::all_of(one.name, [](char c) { return c >= 'A' && c <= 'Z'; });
    return is_code || std::ranges::count(regions, one.key) > 0;
  };
  if (2 * std::ranges::count_if(classes, is_region) >= std::ssize(classes)) return true;
  const bool marks_gaps = std::ranges::any_of(table.columns, [](const Column& other) {
    return other.kind != ColumnKind::category && std::ranges::count(other.markers, "NA") > 0;
  });
  return !marks_gaps && 2 * na->count * std::ssize(label.categories) >= std::ssize(table.lines);
}

/// The label's column alone, as training will read it.
Table read_classes(const TextContent& content, const Header& header, const CsvOptions& options, const Table& table,
                   size_t index, TableOutline& outline) {
  const Column& label = table.columns[index];
  TableRequest request{.columns = {{.place = label.place, .kind = ColumnKind::category}}};
  Table classes = read_table(content, header, request, options);
  const bool marker_is_other_class = classes.columns[0].categories.size() == 1 && label.kind == ColumnKind::category;
  if (find_fractional_category(classes.columns[0]) != nullptr || marker_is_other_class ||
      is_na_a_class(content, table, label, classes.columns[0].categories)) {
    outline.categorical.push_back(label.name);
    request.columns[0].markers_are_words = true;
    classes = read_table(content, header, request, options);
  }
  const Column& column = classes.columns[0];
  if (column.categories.size() < 2 || objection_to_categories(column) || looks_like_row_id(classes, 0)) {
    refuse("{}: the column {} has {}, so there are no classes to tell apart.\n  Name another with --label.", table.file,
           excerpt(label.name), column.categories.size() < 2 ? "only one value" : "too many different values");
  }
  for (const Category& category : column.categories) {
    if (category.name != std::to_string(TargetRequest::default_ignore_index))
      outline.class_counts.push_back(category.count);
  }
  if (label.kind == ColumnKind::category && !label.markers.empty()) {
    outline.remarks.push_back(fmt::format(
        "The label {} is taken for {}", excerpt(label.markers.front()),
        outline.categorical.empty() ? R"(a missing one. If it is a class, list the label's column under "categorical".)"
                                    : R"(a class. If it means none, list it under "missing_values".)"));
  }
  return classes;
}

/// Returns the columns to learn from.
std::vector<size_t> choose_inputs(const Table& table, size_t label, TableOutline& outline) {
  std::vector<size_t> inputs;
  std::string reasons;
  for (size_t i = 0; i < table.columns.size(); ++i) {
    const Column& column = table.columns[i];
    if (i == label) continue;
    if (const auto fault = fault_of(table, i)) {
      outline.ignore.push_back(column.name);
      outline.remarks.push_back(fmt::format("Ignored: {} {}", excerpt(column.name), *fault));
      if (outline.ignore.size() <= 5) reasons += fmt::format("\n  {} {}", excerpt(column.name), *fault);
      continue;
    }
    inputs.push_back(i);
    // As a category of its own, NA loses nothing, whether it is North America or a gap.
    const bool has_markers = column.kind == ColumnKind::category && !column.markers.empty();
    if (has_markers || std::ranges::any_of(column.categories, is_quantity, &Category::key)) {
      outline.categorical.push_back(column.name);
    }
  }
  if (inputs.empty()) {
    refuse("{} has no column to learn from, beside the label {}.{}", table.file, excerpt(outline.label), reasons);
  }
  return inputs;
}

/// The column of free text that is to be the only input, if there is one.
std::optional<size_t> find_text(const Table& table, size_t label, const OutlineRequest& request) {
  if (request.no_text || request.for_exported_model) return std::nullopt;
  std::vector<size_t> candidates;
  size_t other_inputs = 0;
  for (size_t i = 0; i < table.columns.size(); ++i) {
    const Column& column = table.columns[i];
    if (i == label) continue;
    const bool has_words = column.kind == ColumnKind::category && !is_written_as_quantities(column);
    // A pretrained encoder can read nothing else.
    if (request.model_folder ? has_words : has_words && is_useless(table, i)) {
      candidates.push_back(i);
    } else if (!request.model_folder && !is_useless(table, i)) {
      ++other_inputs;
    }
  }
  return guess_text_column(table, candidates, other_inputs);
}

void choose_text(const Table& table, size_t text, size_t label, const OutlineRequest& request, TableOutline& outline) {
  outline.text = outline_text_column(table.columns[text]);
  if (request.text || table.columns.size() == 2) return;
  outline.remarks.push_back(fmt::format("The model reads no other column. To name another, add --text{}.",
                                        request.model_folder ? "" : ", or --no-text to learn from all but the texts"));
  for (size_t other = 0; other < table.columns.size(); ++other) {
    if (other == text || other == label || !rivals_text(table, other, text)) continue;
    outline.remarks.push_back(
        fmt::format("The column {} holds texts too. If the label depends on both, as for pairs of sentences, join them "
                    "in one column.",
                    excerpt(table.columns[other].name)));
  }
}

size_t index_of(const Table& table, size_t place) {
  return std::ranges::find(table.columns, place, &Column::place) - table.columns.begin();
}

bool has_header(const TextContent& content, const CsvOptions& options, const OutlineRequest& request) {
  if (request.no_header) return false;
  const Header first(content, options, {});
  const std::optional<std::string>& named = request.label ? request.label : request.text;
  if (!first.looks_like_data() || !named) return !first.looks_like_data();
  // What is no column's number must be a name.
  for (size_t number = 1; number <= first.names().size(); ++number) {
    if (*named == std::to_string(number)) return false;
  }
  return true;
}

}  // namespace

TableOutline outline_table(const TextContent& content, const OutlineRequest& request) {
  const std::optional<std::string>& label = request.label;
  if (request.text && request.no_text) refuse("--text and --no-text contradict each other. Remove one.");
  CsvOptions options{.has_texts = request.text || request.model_folder};
  if (request.decimal) {
    if (request.decimal != "." && request.decimal != ",")
      refuse(R"(--decimal is {}, but must be "." or ",".)", quote(*request.decimal));
    options.decimal = request.decimal->front();
  }
  if (!options.has_texts && is_aligned_by_spaces(content)) options.delimiter = ' ';
  options.header = has_header(content, options, request);
  const Header header(content, options, std::vector<std::string>(label ? 1 : 0, label.value_or("")));
  const size_t nowhere = header.names().size();
  const size_t label_place = label ? header.place_of(*label, "the --label") : nowhere;
  const size_t text_place = request.text ? header.place_of(*request.text, "the --text") : nowhere;
  if (request.text && (text_place == label_place || header.names().size() == 1)) {
    refuse("--text is {}, which leaves no column to be the label.", quote(header.names()[text_place]));
  }

  TableRequest wanted{.likely_decimal = header.usual_decimal(), .is_first_look = true};
  for (size_t place = 0; place < header.names().size(); ++place) {
    const std::string& name = header.names()[place];
    const bool is_needless = request.text && label && place != text_place && place != label_place;
    if (name.empty() || is_needless) continue;
    wanted.columns.push_back({.place = header.place_of(name, "in its header"),
                              .kind = place == text_place ? std::optional(ColumnKind::category) : std::nullopt,
                              .markers_are_words = true});
  }
  const Table table = read_table(content, header, wanted, options);
  std::optional<size_t> text = request.text ? std::optional(index_of(table, text_place)) : std::nullopt;
  if (text == table.columns.size()) refuse("--text must be a column's name, but is empty.");
  const auto find_label = [&] { return label ? index_of(table, label_place) : guess_label(table, text); };
  if (!text) text = find_text(table, find_label(), request);
  const size_t index = find_label();
  if (index == table.columns.size() || table.columns[index].kind == ColumnKind::empty) {
    refuse("{}: the label's column has no name or no values.\n  Name another with --label.", table.file);
  }

  TableOutline outline{.label = table.columns[index].name,
                       .header = options.header,
                       .aligned_by_spaces = options.delimiter.has_value(),
                       .rows = std::ssize(table.lines)};
  if (!label) outline.remarks.emplace_back("That label is a guess. To predict another column, name it with --label.");
  if (!options.header && !request.no_header) {
    outline.remarks.emplace_back(
        "The first line is like the others, so it is taken for a row, and the columns go by number.");
  }
  std::optional<Table> classes;
  if (table.columns[index].kind == ColumnKind::category || has_numbered_classes(table, index)) {
    classes = read_classes(content, header, options, table, index, outline);
  }
  if (text) choose_text(table, *text, index, request, outline);
  const std::vector<size_t> inputs = text ? std::vector<size_t>() : choose_inputs(table, index, outline);
  for (size_t row = 0; row < table.rows(); ++row) {
    const bool lacks_label = std::isnan(classes ? classes->row(row)[0] : table.row(row)[index]);
    const bool lacks_input = std::ranges::any_of(inputs, [&](size_t i) { return std::isnan(table.row(row)[i]); });
    outline.incomplete_rows += lacks_label || lacks_input ? 1 : 0;
  }
  return outline;
}

}  // namespace lockstep
