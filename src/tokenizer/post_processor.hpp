#pragma once

#include "tokenizer/part.hpp"

namespace lockstep::tokenizers {

/// tokenizer.json's `post_processor`: the ids around a single text's own.
struct PostProcessor {
  std::vector<int32_t> prefix;
  std::vector<int32_t> suffix;

  bool operator==(const PostProcessor&) const = default;
};

/// `ids` is the size of the vocabulary.
PostProcessor read_post_processor(const Part& description, int64_t ids);

}  // namespace lockstep::tokenizers
