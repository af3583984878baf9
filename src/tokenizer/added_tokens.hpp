#pragma once

#include <array>
#include <map>

#include "tokenizer/regex/regex.hpp"

namespace lockstep::tokenizers {

/// A token that is found in the text as it stands, before the text is split into words.
struct AddedToken {
  int32_t id = 0;
  std::string content;
  bool single_word = false;  ///< Not where it touches a letter or a digit.
  bool lstrip = false;       ///< It takes in the white space before it,
  bool rstrip = false;       ///< or after it.
  bool normalized = false;   ///< It is sought after the normalizer, not before.
  bool special = false;

  bool operator==(const AddedToken&) const = default;
};

/// An object as Hugging Face's files have it, or a bare string. Leaves out the id.
AddedToken read_added_token(const Part& token, bool special_by_default);

/// Finds added tokens: the leftmost first, and of those the longest.
class AddedTokenFinder {
 public:
  using OnText = std::function<void(std::string_view)>;
  using OnToken = std::function<void(int32_t, std::string_view)>;

  /// Special tokens stay text if `split_special_tokens`.
  AddedTokenFinder(std::vector<AddedToken> tokens, bool split_special_tokens);

  /// Gives the tokens with the text that each takes in, and the stretches between them that are not empty.
  void split(std::string_view text, const OnText& on_text, const OnToken& on_token) const;

 private:
  /// The bytes that tokens start with form a tree.
  struct Node {
    std::map<char, size_t> next;
    std::optional<size_t> token;
  };

  const AddedToken* longest_at(std::string_view text) const;

  std::vector<AddedToken> tokens_;
  bool split_special_tokens_;
  std::vector<Node> nodes_{1};
  std::array<bool, 256> starts_a_token_{};
};

}  // namespace lockstep::tokenizers
