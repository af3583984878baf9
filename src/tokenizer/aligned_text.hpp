#pragma once

// Text on its way through the pipeline. Where offsets are wanted, each byte knows the original bytes that it came from.

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "lockstep/tokenizer/tokenizer.hpp"

namespace lockstep::tokenizers {

using Offsets = Tokenizer::Offsets;

struct AlignedView {
  std::string_view text;
  std::span<const Offsets> origins;  ///< One for each byte, or none.

  /// `part` lies within `text`.
  AlignedView slice(std::string_view part) const {
    return {part, origins.empty() ? origins : origins.subspan(part.data() - text.data(), part.size())};
  }
};

class AlignedText {
 public:
  AlignedText() = default;
  explicit AlignedText(AlignedView source) { append(source); }

  void append(AlignedView source) {
    text_ += source.text;
    origins_.insert(origins_.end(), source.origins.begin(), source.origins.end());
  }

  /// Appends `text`, which comes from all of `source`.
  void append_for(AlignedView source, std::string_view text) {
    text_ += text;
    if (source.origins.empty()) return;
    origins_.resize(text_.size(), {.start = source.origins.front().start, .end = source.origins.back().end});
  }

  AlignedView view() const { return {text_, origins_}; }

 private:
  std::string text_;
  std::vector<Offsets> origins_;
};

/// What is put in front of a text comes from its first character. `source` is not empty.
inline AlignedText prepended(std::string_view prefix, AlignedView source) {
  AlignedText result;
  result.append_for(source.slice(source.text.substr(0, 1)), prefix);
  result.append(source);
  return result;
}

}  // namespace lockstep::tokenizers
