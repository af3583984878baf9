#pragma once

#include "data/table/table_encoding.hpp"

namespace lockstep {

/// The content of text_column.json. The tokenizer has files of its own.
struct TextEncoding {
  std::string column;
  int64_t context = 0;
  TableEncoding table;  ///< Without features.
};

void add_to(Encoding& encoding, const TextEncoding& text);
/// None if the training data had no text column.
std::optional<TextEncoding> text_encoding_of(const Encoding& encoding);

}  // namespace lockstep
