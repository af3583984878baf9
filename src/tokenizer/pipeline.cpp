#include "tokenizer/pipeline.hpp"

#include <algorithm>

#include "lockstep/core/error.hpp"
#include "lockstep/core/text.hpp"
#include "tokenizer/decoder.hpp"

namespace lockstep::tokenizers {
namespace {

std::vector<AddedToken> read_added_tokens(const Part& list) {
  std::vector<AddedToken> tokens;
  for (const Part& token : list.items()) {
    tokens.push_back(read_added_token(token, false));
    tokens.back().id = token["id"].id();
  }
  std::ranges::sort(tokens, {}, &AddedToken::id);
  return tokens;
}

std::vector<AddedToken> sought(std::vector<AddedToken> tokens, const Normalizer* after) {
  std::erase_if(tokens, [&](const AddedToken& token) { return token.normalized != (after != nullptr); });
  if (after == nullptr) return tokens;
  for (AddedToken& token : tokens) token.content = after->apply(token.content);
  return tokens;
}

std::vector<std::string> all_tokens(std::vector<std::string> tokens, const std::vector<AddedToken>& added,
                                    const Part& list) {
  for (const AddedToken& token : added) {
    if (token.id >= std::ssize(tokens)) tokens.resize(token.id + 1);
    if (!tokens[token.id].empty() && tokens[token.id] != token.content) {
      list.reject(
          fmt::format("gives {} the id {}, which {} has", quote(token.content), token.id, quote(tokens[token.id])));
    }
    tokens[token.id] = token.content;
  }
  return tokens;
}

}  // namespace

Pipeline::Pipeline(const Part& description, const Part& config, bool is_bare)
    : model_(description["model"], is_bare),
      normalizer_(description["normalizer"]),
      pre_tokenizer_(description["pre_tokenizer"]),
      added_(read_added_tokens(description["added_tokens"])),
      split_special_tokens_(config["split_special_tokens"].flag_or(false)),
      before_normalizer_(sought(added_, nullptr), split_special_tokens_),
      after_normalizer_(sought(added_, &normalizer_), split_special_tokens_),
      tokens_(all_tokens(model_.tokens(), added_, description["added_tokens"])),
      post_processor_(read_post_processor(description["post_processor"], size())),
      begin_of_text_(id_named_by(config["bos_token"])),
      end_of_text_(id_named_by(config["eos_token"])) {
  check_decoder(description["decoder"]);
  if (!end_of_text_ && !post_processor_.suffix.empty()) end_of_text_ = post_processor_.suffix.back();
}

std::optional<int32_t> Pipeline::id_named_by(const Part& name) const {
  const auto token = std::ranges::find(added_, name.text_or(""), &AddedToken::content);
  return token != added_.end() ? std::optional(token->id) : std::nullopt;
}

void Pipeline::split(std::string_view text, const OnWord& on_word, const AddedTokenFinder::OnToken& on_token) const {
  const auto on_normalized = [&](std::string_view stretch) { pre_tokenizer_.split(stretch, on_word); };
  const auto on_raw = [&](std::string_view stretch) {
    after_normalizer_.split(normalizer_.apply(stretch), on_normalized, on_token);
  };
  before_normalizer_.split(text, on_raw, on_token);
}

std::vector<int32_t> Pipeline::encode(std::string_view text) const {
  std::vector<int32_t> ids;
  // Most words come again, so each is merged once and then copied from where it first stands in `ids`.
  ByText<std::pair<size_t, size_t>> known;
  const auto on_word = [&](std::string_view word) {
    if (const auto found = known.find(word); found != known.end()) {
      for (size_t i = found->second.first; i < found->second.second; ++i) ids.push_back(ids[i]);
      return;
    }
    const size_t first = ids.size();
    model_.append_word(word, ids);
    known.emplace(word, std::pair(first, ids.size()));
  };
  split(text, on_word, [&](int32_t id) { ids.push_back(id); });
  return ids;
}

bool Pipeline::splits_between(std::string_view before, std::string_view after) const {
  const auto pieces_of = [&](std::initializer_list<std::string_view> texts) {
    std::vector<std::pair<std::string, int32_t>> pieces;
    for (const std::string_view text : texts) {
      split(
          text, [&](std::string_view word) { pieces.emplace_back(word, -1); },
          [&](int32_t id) { pieces.emplace_back("", id); });
    }
    return pieces;
  };
  return pieces_of({before, after}) == pieces_of({std::string(before).append(after)});
}

std::string Pipeline::decode(int32_t id) const {
  const bool is_the_models = id < std::ssize(model_.tokens()) && !model_.tokens()[id].empty();
  return is_the_models ? decode_token(tokens_[id]) : tokens_[id];
}

std::vector<AddedToken> Pipeline::tokens_in_effect() const {
  std::vector<AddedToken> tokens = added_;
  std::erase_if(tokens, [&](const AddedToken& token) { return token.special && split_special_tokens_; });
  for (AddedToken& token : tokens) {
    token.special = false;
    token.normalized = token.normalized && !normalizer_.is_empty();
  }
  return tokens;
}

std::optional<std::string_view> Pipeline::difference_from(const Pipeline& other) const {
  if (tokens_ != other.tokens_) return "its vocabulary";
  if (!model_.merges_like(other.model_)) return "its merges";
  if (tokens_in_effect() != other.tokens_in_effect()) return "its added tokens";
  if (normalizer_ != other.normalizer_) return "its normalizer";
  if (pre_tokenizer_ != other.pre_tokenizer_) return "its pre-tokenizer";
  if (post_processor_ != other.post_processor_) return "its post-processor";
  if (end_of_text_ != other.end_of_text_) return "its end-of-text token";
  return std::nullopt;
}

}  // namespace lockstep::tokenizers
