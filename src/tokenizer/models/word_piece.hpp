#pragma once

#include "tokenizer/models/model.hpp"

namespace lockstep::tokenizers {

/// BERT's model: the longest token that fits comes first. A word that cannot be spelt so is unknown as a whole.
class WordPiece : public Model {
 public:
  explicit WordPiece(const Part& description);

  void append_word(std::string_view word, std::vector<Token>& tokens) const override;
  bool encodes_like(const Model& other) const override;

 private:
  bool append_pieces(std::string_view word, std::vector<Token>& tokens) const;

  std::string prefix_;  ///< Of each token but a word's first.
  int64_t most_characters_ = 100;
  size_t longest_token_ = 0;
  int32_t unknown_ = 0;
};

}  // namespace lockstep::tokenizers
