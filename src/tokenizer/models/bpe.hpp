#pragma once

#include <array>
#include <atomic>

#include "tokenizer/models/model.hpp"

namespace lockstep::tokenizers {

/// Byte-pair encoding.
class Bpe : public Model {
 public:
  /// What a word's letters are. `bare_bytes` is for a vocab.json and a merges.txt with no file to say more: a byte
  /// without a token is then refused.
  enum class Alphabet { characters, bytes, bare_bytes };

  Bpe(const Part& description, Alphabet letters);

  void append_word(std::string_view word, std::vector<Token>& tokens) const override;
  /// Llama's tokenizer takes a whole text for one word, but its tokens start anew at nearly every space.
  size_t first_part(std::string_view word) const override;
  std::optional<uint8_t> lost_byte() const override;
  bool encodes_like(const Model& other) const override;

 private:
  struct Merge {
    int32_t right = 0;
    int32_t rank = 0;  ///< The lowest applies first.
    int32_t joined = 0;

    bool operator==(const Merge&) const = default;
  };

  void read_merges(const Part& merges);
  void take_control_codes_for_letters();
  void find_word_ends();
  bool append_bytes(std::string_view letter, int32_t end, std::vector<Token>& letters) const;
  void leave_out(std::string_view letter) const;
  std::vector<Token> letters_of(std::string_view word) const;
  const Merge* merge_of(int32_t left, int32_t right) const;

  Alphabet alphabet_;
  bool ignore_merges_;  ///< For a word that is itself a token.
  bool fuse_unknown_;
  std::optional<int32_t> unknown_;
  std::array<std::optional<int32_t>, 256> byte_ids_;  ///< With `byte_fallback`, those of tokens such as <0x0A>.
  std::vector<std::vector<Merge>> merges_;            ///< By the left token, and sorted by the right one.
  std::vector<bool> ends_words_;                      ///< By id: the letters that no token joins to a `space_mark`.
  mutable std::atomic<int> lost_byte_ = -1;
};

}  // namespace lockstep::tokenizers
