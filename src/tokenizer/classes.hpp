#pragma once

// transformers' tokenizer classes. A class supplies what a folder's files leave unsaid. Since transformers 5 it also
// puts its own rules in place of those in tokenizer.json, of which it takes only the vocabulary and the post-processor.

#include <map>

#include "lockstep/tokenizer/tokenizer.hpp"
#include "tokenizer/part.hpp"

namespace lockstep::tokenizers {

enum class TokenizerClass { gpt2, gpt_neox, qwen2, roberta, llama, bert };

/// The class that AutoTokenizer picks, from a tokenizer_config.json and a model's config.json. Nothing if it picks the
/// generic one, which follows tokenizer.json. Another class is refused if `is_needed`, and otherwise counts as none.
std::optional<TokenizerClass> class_named_by(const Part& config, const Part& model_config, bool is_needed);

/// Whether the class is for this kind of tokenizer.json. Some folders name one whose rules would garble every text.
bool is_for(TokenizerClass type, const Part& description);

/// By key, such as "eos_token".
std::map<std::string, std::string> default_special_tokens(TokenizerClass type);

/// The start of a tokenizer.json for a vocab.json and a merges.txt, or for a vocab.txt: just its model.
SortedJson describe_vocabulary(const Tokenizer::Files& files, TokenizerClass type, std::string_view origin);

/// Sets the normalizer, the pre-tokenizer, the decoder and the model's options. `config` has the special tokens' names.
void apply_rules(TokenizerClass type, const Part& config, SortedJson& description);

}  // namespace lockstep::tokenizers
