#pragma once

// A table whose only input is a column of free text.

#include "data/table/csv_options.hpp"
#include "data/text/tokenizer_option.hpp"
#include "lockstep/io/text_content.hpp"

namespace lockstep {

/// The keys that come with `text`. Data to evaluate on takes the training data's column and context by default.
struct TextColumnOptions {
  explicit TextColumnOptions(const Section& source);

  std::optional<std::string> name;
  TokenizerOption tokenizer;
  std::optional<int64_t> context;
  std::optional<int64_t> vocab_size;  ///< Of a tokenizer that is built from the texts.
  bool packing = true;
};

/// Whether the section names such a column, or else the training data had one.
bool reads_text_column(const TextColumnOptions& text, const SourceRequest& request);

OpenedSource open_text_column(const TextContent& content, CsvOptions options, const TextColumnOptions& text,
                              const SourceRequest& request);

}  // namespace lockstep
