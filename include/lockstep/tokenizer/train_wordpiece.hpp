#pragma once

#include "lockstep/tokenizer/tokenizer.hpp"

namespace lockstep {

struct WordPieceTraining {
  int64_t vocab_size = 0;  ///< The most tokens, with the special ones.
  int64_t max_length = 0;  ///< At which transformers truncates.
};

/// A tokenizer like BERT's uncased one, but for keeping accents, with a vocabulary that suits `texts`: their
/// characters, and then the pieces that merging the most frequent pair gives, while a pair occurs more than once.
Tokenizer::Files train_wordpiece(std::span<const std::string_view> texts, const WordPieceTraining& options);

}  // namespace lockstep
