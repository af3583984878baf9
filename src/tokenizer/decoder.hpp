#pragma once

#include "tokenizer/regex/regex.hpp"

namespace lockstep::tokenizers {

/// tokenizer.json's `decoder`, for one token at a time, so that a text can be printed as it grows.
class Decoder {
 public:
  /// Without a description, tokens that spell bytes give those, and others are joined by spaces.
  Decoder(const Part& description, bool spells_bytes);

  /// The bytes that `token` adds to a text.
  std::string decode(std::string token, bool is_first) const;

 private:
  using Step = std::function<void(std::string& token, bool is_first)>;

  void add(const Part& step);
  void add_strip(const Part& step);

  std::vector<Step> steps_;
  bool has_bytes_ = false;  ///< Whether a token may be a part of a character after these steps,
  bool is_fused_ = false;   ///< and whether the library has joined the tokens into one text by then.
};

}  // namespace lockstep::tokenizers
