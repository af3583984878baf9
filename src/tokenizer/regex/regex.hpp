#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "tokenizer/part.hpp"

struct pcre2_real_code_8;

namespace lockstep::tokenizers {

/// Unicode's White_Space, for the inside of a class. PCRE2's own \s also takes U+180E.
constexpr std::string_view white_space = R"(\t-\r\x{85}\p{Z})";
/// Likewise Unicode's Alphabetic, marks, digits and connectors. PCRE2's own \w takes no marks.
constexpr std::string_view word_characters =
    R"(\x{24B6}-\x{24E9}\x{1F130}-\x{1F149}\x{1F150}-\x{1F169}\x{1F170}-\x{1F189}\p{L}\p{M}\p{Nd}\p{Nl}\p{Pc})";

/// Zero-width ones, which words take in wherever Hugging Face's library has its own pattern.
constexpr std::string_view joiners = R"(\x{200C}\x{200D})";

/// A compiled pattern. Any thread may use it, on valid UTF-8 alone.
class Regex {
 public:
  Regex() = default;
  /// One of lockstep's own, in PCRE2's syntax.
  explicit Regex(std::string pattern);
  static Regex literal(std::string_view text);
  /// A file's {"String": ...} or {"Regex": ...}.
  static Regex read(const Part& pattern);

  /// Gives all of `text` in turn: each match, and each stretch between matches that is not empty.
  void partition(std::string_view text, const std::function<void(std::string_view, bool is_match)>& on_piece) const;
  /// The length of the match that starts at `start`, or 0.
  size_t length_at(std::string_view text, size_t start) const;

  bool operator==(const Regex& other) const { return pattern_ == other.pattern_; }

 private:
  struct Match {
    size_t start;
    size_t end;
  };

  /// Returns why it cannot.
  std::optional<std::string> compile(std::string pattern);
  std::optional<Match> find(std::string_view text, size_t start, uint32_t options) const;

  std::string pattern_;
  std::shared_ptr<pcre2_real_code_8> code_;
};

}  // namespace lockstep::tokenizers
