#include "data/table/table_source.hpp"

#include <algorithm>
#include <cmath>
#include <unordered_map>

#include "data/table/label_column.hpp"
#include "data/table/parsing/large_vector.hpp"
#include "data/table/parsing/words.hpp"
#include "lockstep/core/hash.hpp"

namespace lockstep {
namespace {

/// A category stays one number until its row is read, so memory does not grow with the count of categories.
struct EncodedRows {
  std::vector<int64_t> categories;  ///< How many each feature has, or -1 if it is a number.
  std::vector<float> inputs;        ///< Row by row: a standardised number, or a category's index or -1.
  std::vector<float> targets;
  std::vector<int64_t> lines;
};

class TableSource : public SampleSource {
 public:
  TableSource(EncodedRows rows, SourceInfo info) : rows_(std::move(rows)), info_(std::move(info)) {}

  const SourceInfo& info() const override { return info_; }

  void read(int64_t id, SampleKey /*key*/, SampleBuffers fields) const override {
    if (!fields[0].empty()) encode_row(id, fields[0]);
    if (!fields[1].empty()) write_label(rows_.targets[id], info_.spec.target(), fields[1]);
  }

  std::string place_of(int64_t id) const override { return fmt::format("line {}", rows_.lines[id]); }

 private:
  void encode_row(int64_t id, std::span<std::byte> input) const {
    const float* value = rows_.inputs.data() + (id * rows_.categories.size());
    float* into = elements_of<float>(input).data();
    for (const int64_t categories : rows_.categories) {
      if (categories < 0) {
        *into++ = *value++;
        continue;
      }
      std::fill_n(into, categories, 0.0F);
      if (const auto index = static_cast<int64_t>(*value++); index >= 0) into[index] = 1;
      into += categories;
    }
  }

  EncodedRows rows_;
  SourceInfo info_;
};

std::vector<float> encode_inputs(const Table& table, const TableEncoding& encoding, std::span<const size_t> columns) {
  std::vector<std::vector<int32_t>> matches;
  matches.reserve(columns.size());
  for (size_t i = 0; i < columns.size(); ++i) {
    matches.push_back(
        match_categories(table.columns[columns[i]], encoding.features[i].categories, encoding.case_sensitive));
  }
  std::vector<float> inputs;
  reserve_on_huge_pages(inputs, table.rows() * columns.size());
  for (size_t row = 0; row < table.rows(); ++row) {
    const std::span<const double> values = table.row(row);
    for (size_t i = 0; i < columns.size(); ++i) {
      const Feature& feature = encoding.features[i];
      const double value = values[columns[i]];
      if (feature.kind == ColumnKind::category) {
        inputs.push_back(std::isnan(value) ? -1 : static_cast<float>(matches[i][static_cast<size_t>(value)]));
      } else {
        inputs.push_back(std::isnan(value) ? 0 : static_cast<float>((value - feature.mean) / feature.deviation));
      }
    }
  }
  return inputs;
}

}  // namespace

std::vector<int32_t> match_categories(const Column& column, std::span<const std::string> known, bool case_sensitive) {
  std::unordered_map<std::string, int32_t> indices;
  for (int32_t index = 0; index < std::ssize(known); ++index)
    indices.emplace(category_key(known[index], case_sensitive), index);
  std::vector<int32_t> matches;
  for (const Category& category : column.categories) {
    const auto found = indices.find(category.key);
    matches.push_back(found != indices.end() ? found->second : -1);
  }
  return matches;
}

std::shared_ptr<const SampleSource> encode_table(Table table, const TableEncoding& features,
                                                 std::span<const size_t> columns, const Encoding& encoding,
                                                 const SourceRequest& request) {
  EncodedRows rows{.inputs = encode_inputs(table, features, columns),
                   .targets = encode_targets(table, encoding, features.case_sensitive, request),
                   .lines = std::move(table.lines)};
  int64_t inputs = 0;
  for (const Feature& feature : features.features) {
    rows.categories.push_back(feature.kind == ColumnKind::category ? std::ssize(feature.categories) : -1);
    inputs += static_cast<int64_t>(feature.inputs());
  }
  if (inputs == 0) refuse("{}: the training rows have no values beside the label to learn from.", table.file);
  const auto hash = request.edition() == 1 ? fingerprint_of : hash_bytes;
  SourceInfo info{
      .samples = std::ssize(rows.lines),
      .spec = input_and_target({.shape = {inputs}}, label_type(request.targets)),
      .fingerprint = hash(std::as_bytes(std::span(rows.inputs)), hash_bytes(std::as_bytes(std::span(rows.targets)))),
      .inputs_name = table.file,
      .targets_name = table.file,
      .encoding = encoding};
  return std::make_shared<TableSource>(std::move(rows), std::move(info));
}

}  // namespace lockstep
