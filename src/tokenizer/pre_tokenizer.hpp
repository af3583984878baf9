#pragma once

#include "tokenizer/regex/regex.hpp"

namespace lockstep::tokenizers {

using OnWord = std::function<void(std::string_view)>;

/// tokenizer.json's `pre_tokenizer`: the split of a text into words. No token spans two of them.
class PreTokenizer {
 public:
  explicit PreTokenizer(const Part& description);

  /// Gives the words as the vocabulary spells them. None is empty.
  void split(std::string_view text, const OnWord& on_word) const { split_from(0, text, on_word); }

  bool operator==(const PreTokenizer&) const = default;

 private:
  /// What becomes of a pattern's matches.
  enum class Behavior { removed, isolated, merged_with_previous, merged_with_next, contiguous };

  struct Step {
    enum class Kind { split, prefix_space, spell_bytes };

    Kind kind = Kind::split;
    Regex pattern;
    Behavior behavior = Behavior::isolated;
    bool invert = false;

    bool operator==(const Step&) const = default;
  };

  static Behavior read_behavior(const Part& name);
  void add(const Part& step);
  /// Each step works on the words of the one before.
  void split_from(size_t step, std::string_view text, const OnWord& on_word) const;
  void split_by_pattern(size_t step, std::string_view text, const OnWord& on_word) const;

  std::vector<Step> steps_;
};

}  // namespace lockstep::tokenizers
