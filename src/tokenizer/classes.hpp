#pragma once

// transformers' tokenizer classes for byte-level BPE. A class supplies what a folder's files leave unsaid.

#include <map>

#include "lockstep/tokenizer/tokenizer.hpp"
#include "tokenizer/part.hpp"

namespace lockstep::tokenizers {

enum class TokenizerClass { gpt2, gpt_neox, qwen2, roberta };

/// The class that a tokenizer_config.json names, or else a model's config.json. Nothing if neither names one. Another
/// class is refused if `is_needed`, and otherwise counts as none.
std::optional<TokenizerClass> class_named_by(const Part& config, const Part& model_config, bool is_needed);

/// By key, such as "eos_token".
std::map<std::string, std::string> default_special_tokens(TokenizerClass type);

/// The tokenizer.json for a vocab.json and a merges.txt, as yet without added tokens and a post-processor.
SortedJson describe_pair(const Tokenizer::Files& files, TokenizerClass type, std::string_view origin);

}  // namespace lockstep::tokenizers
