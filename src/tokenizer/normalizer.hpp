#pragma once

#include "tokenizer/aligned_text.hpp"
#include "tokenizer/regex/regex.hpp"

namespace lockstep::tokenizers {

AlignedText replaced(AlignedView source, const Regex& pattern, std::string_view content);

/// tokenizer.json's `normalizer`: changes to the text before it is split.
class Normalizer {
 public:
  explicit Normalizer(const Part& description);

  bool is_empty() const { return steps_.empty(); }
  AlignedText apply(AlignedView source) const;

  bool operator==(const Normalizer&) const = default;

 private:
  struct Step {
    enum class Kind { unicode_form, lowercase, prepend, replace, surround };

    Kind kind;
    int form = 0;  ///< utf8proc's options.
    Regex pattern;
    std::string content;

    bool operator==(const Step&) const = default;
  };

  void add(const Part& step);
  void add_berts(const Part& step);
  void remove(std::string pattern);

  std::vector<Step> steps_;
};

}  // namespace lockstep::tokenizers
