#pragma once

#include "tokenizer/aligned_text.hpp"
#include "tokenizer/regex/regex.hpp"

namespace lockstep::tokenizers {

using OnWord = std::function<void(AlignedView)>;

/// The options that the pre-tokenizer and the decoder of this name share.
struct Metaspace {
  enum class Prepend { always, first, never };

  explicit Metaspace(const Part& step);

  std::string replacement;
  Prepend prepend = Prepend::always;
};

/// tokenizer.json's `pre_tokenizer`: the split of a text into words. No token spans two of them.
class PreTokenizer {
 public:
  explicit PreTokenizer(const Part& description);

  /// Gives the words as the vocabulary spells them. None is empty.
  void split(AlignedView text, const OnWord& on_word) const { split_from(0, text, on_word); }
  bool spells_bytes() const { return has(Step::Kind::spell_bytes); }
  /// Whether `split` must know where a piece stood in the original text.
  bool needs_origins() const { return has(Step::Kind::prefix_at_start); }

  bool operator==(const PreTokenizer&) const = default;

 private:
  /// What becomes of a pattern's matches.
  enum class Behavior { removed, isolated, merged_with_previous, merged_with_next, contiguous };

  struct Step {
    enum class Kind { split, replace, prefix, prefix_at_start, spell_bytes };

    Kind kind = Kind::split;
    Regex pattern;
    Behavior behavior = Behavior::isolated;
    bool invert = false;
    std::string content;

    bool operator==(const Step&) const = default;
  };

  static Behavior read_behavior(const Part& name);
  bool has(Step::Kind kind) const;
  void add(const Part& step);
  void add_metaspace(const Part& step);
  /// Each step works on the words of the one before.
  void split_from(size_t step, AlignedView source, const OnWord& on_word) const;
  void split_by_pattern(size_t step, AlignedView source, const OnWord& on_word) const;

  std::vector<Step> steps_;
};

}  // namespace lockstep::tokenizers
