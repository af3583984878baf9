#pragma once

#include <atomic>
#include <functional>
#include <optional>
#include <unordered_map>

#include "tokenizer/part.hpp"

namespace lockstep::tokenizers {

/// Lets a map of strings be asked for a view.
struct TextHash : std::hash<std::string_view> {
  using is_transparent = void;
};

template <typename Value>
using ByText = std::unordered_map<std::string, Value, TextHash, std::equal_to<>>;

/// tokenizer.json's `model`: byte-pair encoding, from a word to its ids.
class Bpe {
 public:
  /// `is_bare` is for a vocab.json and a merges.txt with no file to say more. A letter without a token is then refused.
  Bpe(const Part& description, bool is_bare);
  /// Refuses another kind of model, and options that are not implemented.
  static void check_options(const Part& model);

  /// By id. Empty where an id has none.
  const std::vector<std::string>& tokens() const { return tokens_; }
  std::optional<int32_t> id_of(std::string_view token) const;

  void append_word(std::string_view word, std::vector<int32_t>& ids) const;
  /// A byte that some word has lost so far, for want of a token and of an `unk_token`.
  std::optional<uint8_t> lost_byte() const;

  /// Whether they give the same ids, if their tokens are the same.
  bool merges_like(const Bpe& other) const;

 private:
  struct Merge {
    int32_t right = 0;
    int32_t rank = 0;  ///< The lowest applies first.
    int32_t joined = 0;

    bool operator==(const Merge&) const = default;
  };

  void read_vocabulary(const Part& vocabulary);
  void read_merges(const Part& merges);
  void take_control_codes_for_letters();
  std::vector<int32_t> letters_of(std::string_view word) const;
  const Merge* merge_of(int32_t left, int32_t right) const;

  bool is_bare_;
  bool ignore_merges_;  ///< For a word that is itself a token.
  bool fuse_unknown_;
  std::optional<int32_t> unknown_;
  std::vector<std::string> tokens_;
  ByText<int32_t> ids_;
  std::vector<std::vector<Merge>> merges_;  ///< By the left token, and sorted by the right one.
  mutable std::atomic<int> lost_byte_ = -1;
};

}  // namespace lockstep::tokenizers
