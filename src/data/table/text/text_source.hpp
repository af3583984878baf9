#pragma once

#include "data/table/table.hpp"
#include "lockstep/data/open_data.hpp"

namespace lockstep {

/// A column's texts as `tokenizer(text, truncation=True, max_length=context)` gives them in transformers.
class TokenizedTexts {
 public:
  /// `texts` has one for each of the table's rows.
  TokenizedTexts(const Table& table, std::span<const std::string> texts, const Encoding& encoding, int64_t context,
                 int threads);

  int64_t context() const { return context_; }
  std::span<const int32_t> operator[](int64_t row) const { return rows_[row]; }
  uint64_t hash() const;
  /// For the summary: how long the texts are, how many were cut, and how many are empty.
  const std::string& summary() const { return summary_; }
  const std::vector<Notice>& warnings() const { return warnings_; }

 private:
  int64_t context_;
  std::vector<std::vector<int32_t>> rows_;
  std::string summary_;
  std::vector<Notice> warnings_;
};

/// A sample for each of the table's rows. `labels` are from `encode_targets`.
std::shared_ptr<const SampleSource> labelled_texts(Table table, TokenizedTexts texts, std::vector<float> labels,
                                                   Lengths lengths, const Encoding& encoding,
                                                   const TargetRequest& targets);

}  // namespace lockstep
