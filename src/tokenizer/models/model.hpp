#pragma once

#include <functional>
#include <memory>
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

/// What Metaspace puts for a space by default, as SentencePiece does.
constexpr std::string_view space_mark = "\u2581";

/// tokenizer.json's `model`: from a word to its ids.
class Model {
 public:
  enum class Type { bpe, word_piece };

  struct Token {
    int32_t id;
    int32_t end;  ///< In the word's bytes. It starts where the token before it ends.
  };

  /// Refuses another type, and options that are not implemented.
  static Type type_of(const Part& description);

  Model(const Model&) = delete;
  Model& operator=(const Model&) = delete;
  virtual ~Model() = default;

  /// By id. Empty where an id has none.
  const std::vector<std::string>& tokens() const { return tokens_; }
  std::optional<int32_t> id_of(std::string_view token) const;

  virtual void append_word(std::string_view word, std::vector<Token>& tokens) const = 0;
  /// The length of a start of `word` that no token reaches beyond, so that it may count as a word of its own.
  virtual size_t first_part(std::string_view word) const { return word.size(); }
  /// A byte that some word has lost so far, for want of a token and of an `unk_token`.
  virtual std::optional<uint8_t> lost_byte() const { return std::nullopt; }
  /// Whether they give the same ids, if their tokens are the same.
  virtual bool encodes_like(const Model& other) const = 0;

 protected:
  explicit Model(const Part& vocabulary);
  void add_spelling(const std::string& token, int32_t id) { ids_[token] = id; }

 private:
  std::vector<std::string> tokens_;
  ByText<int32_t> ids_;
};

}  // namespace lockstep::tokenizers
