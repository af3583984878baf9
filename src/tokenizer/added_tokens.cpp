#include "tokenizer/added_tokens.hpp"

#include <algorithm>

#include "lockstep/core/error.hpp"
#include "lockstep/core/utf8.hpp"

namespace lockstep::tokenizers {
namespace {

/// Where the character before `at` starts.
size_t previous(std::string_view text, size_t at) { return at - last_character(text.substr(0, at)).size(); }

size_t spaces_at(std::string_view text, size_t at) {
  static const Regex spaces(fmt::format("[{}]+", white_space));
  return spaces.length_at(text, at);
}

size_t spaces_at_end(std::string_view text) {
  size_t end = text.size();
  while (end > 0 && spaces_at(text.substr(0, end), previous(text, end)) > 0) end = previous(text, end);
  return text.size() - end;
}

bool touches_a_word(std::string_view text, size_t start, size_t end) {
  static const Regex word(fmt::format("[{}{}]", joiners, word_characters));
  return (start > 0 && word.length_at(text, previous(text, start)) > 0) || word.length_at(text, end) > 0;
}

}  // namespace

AddedToken read_added_token(const Part& token, bool special_by_default) {
  if (token.is_text())
    return {.content = token.text(), .normalized = !special_by_default, .special = special_by_default};
  const bool special = special_by_default || token["special"].flag_or(false);
  return {.content = token["content"].text(),
          .single_word = token["single_word"].flag_or(false),
          .lstrip = token["lstrip"].flag_or(false),
          .rstrip = token["rstrip"].flag_or(false),
          .normalized = token["normalized"].flag_or(!special),
          .special = special};
}

AddedTokenFinder::AddedTokenFinder(std::vector<AddedToken> tokens, bool split_special_tokens)
    : tokens_(std::move(tokens)), split_special_tokens_(split_special_tokens) {
  for (size_t token = 0; token < tokens_.size(); ++token) {
    const std::string& content = tokens_[token].content;
    if (content.empty()) continue;
    starts_a_token_[static_cast<uint8_t>(content.front())] = true;
    size_t node = 0;
    for (const char byte : content) {
      node = nodes_[node].next.try_emplace(byte, nodes_.size()).first->second;
      if (node == nodes_.size()) nodes_.emplace_back();
    }
    if (!nodes_[node].token) nodes_[node].token = token;
  }
}

const AddedToken* AddedTokenFinder::longest_at(std::string_view text) const {
  const AddedToken* longest = nullptr;
  const Node* node = nodes_.data();
  for (const char byte : text) {
    const auto next = node->next.find(byte);
    if (next == node->next.end()) break;
    node = &nodes_[next->second];
    if (node->token) longest = &tokens_[*node->token];
  }
  return longest;
}

void AddedTokenFinder::split(std::string_view text, const OnText& on_text, const OnToken& on_token) const {
  size_t given = 0;
  for (size_t start = 0, end = 0; start < text.size() && !tokens_.empty(); start = end) {
    const AddedToken* token =
        starts_a_token_[static_cast<uint8_t>(text[start])] ? longest_at(text.substr(start)) : nullptr;
    end = start + (token != nullptr ? token->content.size() : 1);
    if (token == nullptr || (token->special && split_special_tokens_)) continue;
    if (token->single_word && touches_a_word(text, start, end)) continue;

    std::string_view before = given < start ? text.substr(given, start - given) : std::string_view();
    if (token->lstrip) before.remove_suffix(spaces_at_end(before));
    if (!before.empty()) on_text(before);
    const size_t first = std::min(start, given + before.size());
    given = end + (token->rstrip ? spaces_at(text, end) : 0);
    on_token(token->id, text.substr(first, given - first));
  }
  if (given < text.size()) on_text(text.substr(given));
}

}  // namespace lockstep::tokenizers
