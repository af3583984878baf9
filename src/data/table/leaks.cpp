#include "data/table/leaks.hpp"

#include <algorithm>
#include <cmath>
#include <limits>
#include <map>
#include <numeric>
#include <set>

#include "data/pipeline/correlation.hpp"
#include "data/pipeline/holdout.hpp"
#include "data/table/label_column.hpp"
#include "data/table/parsing/words.hpp"
#include "lockstep/core/hash.hpp"
#include "lockstep/core/random.hpp"
#include "lockstep/core/text.hpp"

namespace lockstep {
namespace {

/// A missing value as one that can be compared, and -0 as 0.
double comparable(double value) { return std::isnan(value) ? std::numeric_limits<double>::infinity() : value + 0.0; }

uint64_t hash_of(std::span<const double> values) {
  thread_local std::vector<double> buffer;
  buffer.resize(values.size());
  std::ranges::transform(values, buffer.begin(), comparable);
  return hash_bytes(std::as_bytes(std::span(buffer)));
}

int32_t class_of(const Table& table, size_t row) {
  return table.columns.back().kind == ColumnKind::category ? static_cast<int32_t>(table.row(row).back()) : 0;
}

struct Witnesses {
  std::vector<size_t> rows;
  int64_t distinct = 0;
};

/// Some rows of every class. Copies would make chance look like a rule, so they count only if there is little else.
Witnesses choose_witnesses(const Table& table) {
  constexpr size_t about = 2000;
  std::map<int32_t, uint64_t> counts;
  for (size_t row = 0; row < table.rows(); ++row) ++counts[class_of(table, row)];
  const size_t per_class = std::max<size_t>(about / counts.size(), 10);
  std::vector<size_t> drawn;
  std::vector<size_t> distinct;
  std::set<uint64_t> seen;
  for (size_t row = 0; row < table.rows(); ++row) {
    if (random_bits(0, row) % counts[class_of(table, row)] >= per_class) continue;
    drawn.push_back(row);
    if (seen.insert(hash_of(table.row(row))).second) distinct.push_back(row);
  }
  return {.rows = std::ssize(distinct) < few_distinct ? drawn : distinct, .distinct = std::ssize(distinct)};
}

/// The witnesses' labels by their value in one column.
using Labels = std::map<double, std::vector<double>>;

/// The most common label, and how many are not that.
std::pair<double, int64_t> vote(std::span<const double> labels) {
  std::map<double, int64_t> counts;
  for (const double label : labels) ++counts[label];
  const auto most = std::ranges::max_element(counts, {}, [](const auto& entry) { return entry.second; });
  return {most->first, std::ssize(labels) - most->second};
}

/// By a table of its values or, if `by_thresholds`, by one range of them for each class.
bool tells_class(const Labels& by_value, std::span<const double> all, bool by_thresholds) {
  constexpr int64_t fewest_misses = 8;
  const auto [guess, guess_misses] = vote(all);
  int64_t misses = 0;
  int64_t ranges = 0;
  double previous = -1;
  std::set<double> classes;
  for (const auto& [value, labels] : by_value) {
    const auto [label, others] = vote(labels);
    // A value that only one row has tells nothing of other rows.
    misses += !by_thresholds && labels.size() == 1 && label != guess ? 1 : others;
    ranges += label != previous ? 1 : 0;
    previous = label;
    classes.insert(label);
  }
  if (by_thresholds) misses += (ranges - std::ssize(classes) + 1) / 2;
  return guess_misses >= fewest_misses && 4 * std::ssize(classes) <= std::ssize(all) && 25 * misses <= guess_misses;
}

/// Whether next to none of the label's variance is left within a value.
bool tells_number_by_table(const Labels& by_value, std::span<const double> all) {
  const auto squares = [](std::span<const double> labels) {
    const double mean = std::accumulate(labels.begin(), labels.end(), 0.0) / static_cast<double>(labels.size());
    double sum = 0;
    for (const double label : labels) sum += (label - mean) * (label - mean);
    return sum;
  };
  // An outlier with a value of its own would hold all the variance.
  std::vector<double> shared;
  double within = 0;
  for (const auto& [value, labels] : by_value) {
    if (labels.size() == 1) continue;
    within += squares(labels);
    shared.insert(shared.end(), labels.begin(), labels.end());
  }
  return 2 * shared.size() > all.size() && 200 * within < squares(shared);
}

/// By Spearman's correlation, so that other units and logarithms are found alike.
bool rises_or_falls_with_number(const Labels& by_value) {
  std::vector<double> values;
  std::vector<double> labels;
  for (const auto& [value, some] : by_value) {
    if (!std::isfinite(value)) continue;
    values.insert(values.end(), some.size(), value);
    labels.insert(labels.end(), some.begin(), some.end());
  }
  return std::ssize(values) >= few_distinct && std::abs(correlation(ranks_of(values), ranks_of(labels))) > 0.995;
}

bool gives_label_away(const Table& table, size_t column, const Witnesses& witnesses) {
  Labels by_value;
  std::vector<double> all;
  for (const size_t row : witnesses.rows) {
    all.push_back(table.row(row).back());
    by_value[comparable(table.row(row)[column])].push_back(all.back());
  }
  const bool has_few_values = 4 * std::ssize(by_value) <= witnesses.distinct;
  const bool has_order = table.columns[column].kind != ColumnKind::category && witnesses.distinct >= few_distinct;
  if (table.columns.back().kind == ColumnKind::category) {
    return (has_few_values && tells_class(by_value, all, false)) || (has_order && tells_class(by_value, all, true));
  }
  return (has_few_values && tells_number_by_table(by_value, all)) ||
         (has_order && rises_or_falls_with_number(by_value));
}

}  // namespace

std::vector<int64_t> hold_out_rows(const Table& table, const SourceRequest& request, std::vector<Notice>& notices) {
  const auto inputs_in = [&](int64_t row) { return table.row(row).first(table.columns.size() - 1); };
  int64_t most_categories = 0;
  for (const Column& column : std::span(table.columns).first(table.columns.size() - 1)) {
    most_categories = std::max<int64_t>(most_categories, std::ssize(column.categories));
  }
  const Inputs inputs{
      .samples = std::ssize(table.lines),
      .hashes = {.full = [&](int64_t row) { return hash_of(inputs_in(row)); }},
      .values_of = [&](int64_t row) { return std::vector<double>(inputs_in(row).begin(), inputs_in(row).end()); },
      .most_categories = most_categories,
      .threads = request.reading.threads};
  return hold_out_rows(table, inputs, request, notices);
}

std::vector<int64_t> hold_out_rows(const Table& table, const Inputs& inputs, const SourceRequest& request,
                                   std::vector<Notice>& notices) {
  if (request.holdout == 0) return {};
  const std::optional<int32_t> ignored = ignored_category(table.columns.back(), request);
  const auto label_of = [&](int64_t row) {
    const int32_t category = class_of(table, row);
    if (!ignored || category < *ignored) return category;
    return category == *ignored ? static_cast<int32_t>(request.targets.ignore_index.value_or(0)) : category - 1;
  };
  const Population population{.samples = inputs.samples, .class_of = label_of, .name = table.file, .inputs = inputs};
  return choose_holdout(population, request, notices).ids;
}

std::optional<Notice> warn_of_giveaways(const Table& table) {
  // A lone column is all that the model has.
  if (std::ssize(table.lines) < few_distinct || table.columns.size() < 3) return std::nullopt;
  const Witnesses witnesses = choose_witnesses(table);
  std::vector<std::string> names;
  for (size_t column = 0; column + 1 < table.columns.size(); ++column) {
    if (gives_label_away(table, column, witnesses)) names.push_back(excerpt(table.columns[column].name));
  }
  if (names.empty()) return std::nullopt;
  return Notice{.text = fmt::format("{}: {} {} gives the label away: it alone tells {} in nearly every row.\n  If it "
                                    "is not known when you predict, list it under \"ignore\".",
                                    table.file, names.size() == 1 ? "the column" : "each of the columns",
                                    list_some(names), excerpt(table.columns.back().name)),
                .warning = true};
}

}  // namespace lockstep
