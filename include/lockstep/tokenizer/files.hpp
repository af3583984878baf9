#pragma once

// The files in which transformers keeps a tokenizer.

#include <fmt/core.h>

#include "lockstep/tokenizer/tokenizer.hpp"

namespace lockstep::tokenizers {

constexpr const char* description_file = "tokenizer.json";
constexpr const char* config_file = "tokenizer_config.json";
constexpr const char* vocabulary_file = "vocab.json";
constexpr const char* merges_file = "merges.txt";
constexpr const char* word_pieces_file = "vocab.txt";
constexpr const char* special_tokens_file = "special_tokens_map.json";
constexpr const char* added_tokens_file = "added_tokens.json";
constexpr const char* chat_template_file = "chat_template.jinja";
constexpr const char* chat_templates_folder = "additional_chat_templates";
constexpr const char* generation_config_file = "generation_config.json";
constexpr const char* model_config_file = "config.json";
/// lockstep's own: the keyword arguments and the date with which a model's chats were rendered in training.
constexpr const char* chat_settings_file = "chat_settings.json";

constexpr const char* gpt2_end_of_text = "<|endoftext|>";

inline std::string name_in(std::string_view origin, std::string_view file) {
  return fmt::format("{} of {}", file, origin);
}

/// What transformers makes of a folder's files, written so that it depends on no class and on no model's config.json:
/// a tokenizer.json with every added token, and a tokenizer_config.json that names the special ones. Where there are
/// several chat templates, that lists them all. The other files stay as they are. GPT-2's two files with nothing beside
/// them need no more.
Tokenizer::Files consolidate(Tokenizer::Files found, std::string_view origin);

/// Whether transformers would give other ids than such files do, once they lie beside a model of this type.
bool is_overruled_in_transformers(const Tokenizer::Files& files, std::string_view model_type);

}  // namespace lockstep::tokenizers
