#pragma once

#include "tokenizer/regex/regex.hpp"

namespace lockstep::tokenizers {

/// tokenizer.json's `normalizer`: changes to the text before it is split.
class Normalizer {
 public:
  explicit Normalizer(const Part& description);

  bool is_empty() const { return steps_.empty(); }
  std::string apply(std::string_view text) const;

  bool operator==(const Normalizer&) const = default;

 private:
  struct Step {
    enum class Kind { unicode_form, lowercase, prepend, replace };

    Kind kind;
    int form = 0;  ///< utf8proc's options.
    Regex pattern;
    std::string content;

    bool operator==(const Step&) const = default;
  };

  void add(const Part& step);

  std::vector<Step> steps_;
};

}  // namespace lockstep::tokenizers
