#include "tokenizer/models/word_piece.hpp"

#include <algorithm>

#include "lockstep/core/utf8.hpp"

namespace lockstep::tokenizers {

WordPiece::WordPiece(const Part& description)
    : Model(description["vocab"]),
      prefix_(description["continuing_subword_prefix"].text_or("##")),
      most_characters_(description["max_input_chars_per_word"].count_or(100)) {
  const std::optional<int32_t> unknown = id_of(description["unk_token"].text_or("[UNK]"));
  if (!unknown) description["unk_token"].reject("is not in the vocabulary");
  unknown_ = *unknown;
  for (const std::string& token : tokens()) longest_token_ = std::max(longest_token_, token.size());
}

bool WordPiece::append_pieces(std::string_view word, std::vector<Token>& tokens) const {
  std::string piece;
  for (size_t start = 0, end = 0; start < word.size(); start = end) {
    std::optional<int32_t> id;
    end = std::min(word.size(), start + longest_token_);
    piece.assign(start > 0 ? prefix_ : "").append(word.substr(start, end - start));
    // No token ends within a character, so it is enough to go back by bytes.
    for (; end > start; --end, piece.pop_back()) {
      id = id_of(piece);
      if (id) break;
    }
    if (!id) return false;
    tokens.push_back({.id = *id, .end = static_cast<int32_t>(end)});
  }
  return true;
}

void WordPiece::append_word(std::string_view word, std::vector<Token>& tokens) const {
  const size_t first = tokens.size();
  if (std::ranges::count_if(word, starts_a_character) <= most_characters_ && append_pieces(word, tokens)) return;
  tokens.resize(first);
  tokens.push_back({.id = unknown_, .end = static_cast<int32_t>(word.size())});
}

bool WordPiece::encodes_like(const Model& other) const {
  const auto* same = dynamic_cast<const WordPiece*>(&other);
  return same != nullptr && prefix_ == same->prefix_ && most_characters_ == same->most_characters_ &&
         unknown_ == same->unknown_;
}

}  // namespace lockstep::tokenizers
