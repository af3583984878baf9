#include "data/table/inherited_columns.hpp"

#include <algorithm>
#include <tuple>

#include "data/table/parsing/cells.hpp"
#include "data/table/parsing/words.hpp"
#include "data/table/table_notices.hpp"

namespace lockstep {
namespace {

void add_new_categories(std::vector<std::string>& known, std::span<const std::string> found, bool case_sensitive) {
  std::set<std::string> keys;
  for (const std::string& name : known) keys.insert(category_key(name, case_sensitive));
  for (const std::string& name : found) {
    if (!keys.contains(category_key(name, case_sensitive))) known.push_back(name);
  }
}

/// One of a model's inputs: a column, its kind, and which of its categories.
using InputKey = std::tuple<std::string, ColumnKind, std::string>;

template <typename Visit>
void for_each_input(const TableEncoding& table, bool case_sensitive, const Visit& visit) {
  for (const Feature& feature : table.features) {
    const std::string column = fold(feature.name, case_sensitive);
    if (feature.kind != ColumnKind::category) visit(InputKey(column, feature.kind, ""), feature.name);
    for (const std::string& category : feature.categories) {
      visit(InputKey(column, feature.kind, category_key(category, case_sensitive)), feature.name + " = " + category);
    }
  }
}

}  // namespace

InheritedColumns::InheritedColumns(const Inheritance* inheritance, bool case_sensitive)
    : case_sensitive_(case_sensitive) {
  const std::optional<TableEncoding> table = inheritance ? table_encoding_of(inheritance->encoding) : std::nullopt;
  if (!table) return;
  for (const Feature& feature : table->features) inputs_.emplace(fold(feature.name, case_sensitive), feature);
  const Encoding& encoding = inheritance->encoding;
  if (encoding.class_names.empty()) {
    target_ = {.name = table->label, .mean = encoding.target_offset, .deviation = encoding.target_scale};
  }
}

const Feature* InheritedColumns::find(const std::string& name) const {
  const auto found = inputs_.find(fold(name, case_sensitive_));
  return found != inputs_.end() ? &found->second : nullptr;
}

void InheritedColumns::set_kinds(std::span<WantedColumn> inputs, const Header& header) const {
  for (WantedColumn& column : inputs) {
    const Feature* known = find(header.names()[column.place]);
    if (known == nullptr || column.kind) continue;
    column.kind = known->kind;
    column.markers_are_words = std::ranges::any_of(known->categories, stands_for_missing);
  }
}

std::set<size_t> InheritedColumns::with_categories(std::set<size_t> places, const Header& header) const {
  for (size_t place = 0; place < header.names().size(); ++place) {
    const Feature* known = find(header.names()[place]);
    if (known != nullptr && known->kind == ColumnKind::category) places.insert(place);
  }
  return places;
}

std::vector<Notice> InheritedColumns::follow(std::span<Feature> fitted, const Table& table) const {
  if (inputs_.empty()) return {};
  for (Feature& feature : fitted.first(fitted.size() - 1)) {
    const Feature* known = find(feature.name);
    if (known == nullptr || known->kind != feature.kind) continue;
    Feature followed = *known;
    followed.name = feature.name;
    add_new_categories(followed.categories, feature.categories, case_sensitive_);
    feature = std::move(followed);
  }

  std::vector<Notice> notices{{.text = table.file + ": the columns keep the scales and categories of model.init_from"}};
  Feature& label = fitted.back();
  if (target_ && label.kind == ColumnKind::number) {
    if (fold(label.name, case_sensitive_) == fold(target_->name, case_sensitive_)) {
      label.mean = target_->mean;
      label.deviation = target_->deviation;
    } else {
      notices.front().text += fmt::format("\n  That model predicts {}, so {} gets a scale of its own.",
                                          excerpt(target_->name), excerpt(label.name));
    }
  }
  std::ranges::move(warn_of_other_scales(table, {.features = {fitted.begin(), fitted.end()}}),
                    std::back_inserter(notices));
  return notices;
}

std::optional<NameMatch> match_inputs(const Encoding& now, const Encoding& before,
                                      std::span<const std::string> left_out) {
  const std::optional<TableEncoding> ours = table_encoding_of(now);
  const std::optional<TableEncoding> theirs = table_encoding_of(before);
  if (!ours || !theirs) return std::nullopt;
  const bool case_sensitive = ours->case_sensitive;

  NameMatch match;
  std::map<InputKey, int64_t> places;
  for_each_input(*theirs, case_sensitive,
                 [&](const InputKey& key, const std::string& /*name*/) { places.emplace(key, match.earlier++); });
  for_each_input(*ours, case_sensitive, [&](const InputKey& key, const std::string& name) {
    const auto found = places.extract(key);
    match.places.push_back(found ? found.mapped() : -1);
    if (!found) match.added.push_back(name);
  });

  std::set<std::string> present{fold(ours->label, case_sensitive)};
  for (const std::string& name : left_out) present.insert(fold(name, case_sensitive));
  for (const Feature& feature : ours->features) present.insert(fold(feature.name, case_sensitive));
  for (const Feature& feature : theirs->features) {
    if (!present.contains(fold(feature.name, case_sensitive))) match.lost.push_back(feature.name);
  }
  return match;
}

}  // namespace lockstep
