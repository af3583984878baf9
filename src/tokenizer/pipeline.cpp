#include "tokenizer/pipeline.hpp"

#include <algorithm>

#include "lockstep/core/error.hpp"
#include "lockstep/core/text.hpp"
#include "lockstep/core/utf8.hpp"
#include "tokenizer/models/bpe.hpp"
#include "tokenizer/models/word_piece.hpp"

namespace lockstep::tokenizers {
namespace {

// Merging takes about 40 bytes of memory for each byte of a word.
constexpr size_t longest_word = size_t{1} << 26U;

std::unique_ptr<const Model> read_model(const Part& description, const PreTokenizer& pre_tokenizer, bool is_bare) {
  using enum Bpe::Alphabet;
  if (Model::type_of(description) == Model::Type::word_piece) return std::make_unique<WordPiece>(description);
  if (is_bare) return std::make_unique<Bpe>(description, bare_bytes);
  return std::make_unique<Bpe>(description, pre_tokenizer.spells_bytes() ? bytes : characters);
}

/// Each byte comes from its own character.
std::vector<Offsets> own_origins(std::string_view text) {
  std::vector<Offsets> origins;
  origins.reserve(text.size());
  for (size_t start = 0; start < text.size(); start = origins.size()) {
    const size_t end = start + first_character(text.substr(start)).size();
    origins.resize(end, {.start = start, .end = end});
  }
  return origins;
}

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
  for (AddedToken& token : tokens) token.content = after->apply({.text = token.content}).view().text;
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
    : normalizer_(description["normalizer"]),
      pre_tokenizer_(description["pre_tokenizer"]),
      model_(read_model(description["model"], pre_tokenizer_, is_bare)),
      decoder_(description["decoder"], pre_tokenizer_.spells_bytes()),
      added_(read_added_tokens(description["added_tokens"])),
      split_special_tokens_(config["split_special_tokens"].flag_or(false)),
      before_normalizer_(sought(added_, nullptr), split_special_tokens_),
      after_normalizer_(sought(added_, &normalizer_), split_special_tokens_),
      tokens_(all_tokens(model_->tokens(), added_, description["added_tokens"])),
      post_processor_(read_post_processor(description["post_processor"], size())),
      begin_of_text_(id_named_by(config["bos_token"])),
      end_of_text_(id_named_by(config["eos_token"])),
      padding_(id_named_by(config["pad_token"])) {
  if (!end_of_text_ && !post_processor_.suffix.empty()) end_of_text_ = post_processor_.suffix.back();
}

std::optional<int32_t> Pipeline::id_named_by(const Part& name) const {
  const auto token = std::ranges::find(added_, name.text_or(""), &AddedToken::content);
  return token != added_.end() ? std::optional(token->id) : std::nullopt;
}

std::optional<int32_t> Pipeline::id_of(std::string_view token) const {
  const auto added = std::ranges::find(added_, token, &AddedToken::content);
  return added != added_.end() ? added->id : model_->id_of(token);
}

const AddedToken* Pipeline::added_token(int32_t id) const {
  const auto found = std::ranges::lower_bound(added_, id, {}, &AddedToken::id);
  return found != added_.end() && found->id == id ? &*found : nullptr;
}

void Pipeline::split(std::string_view text, bool with_origins, const OnWord& on_word, const OnToken& on_token) const {
  const auto find_in = [&](const AddedTokenFinder& finder, AlignedView source, const OnWord& on_text) {
    finder.split(
        source.text, [&](std::string_view stretch) { on_text(source.slice(stretch)); },
        [&](int32_t id, std::string_view taken) { on_token(id, source.slice(taken)); });
  };
  const OnWord in_parts = [&](AlignedView word) {
    for (std::string_view rest = word.text; !rest.empty();) {
      const size_t length = model_->first_part(rest);
      on_word(word.slice(rest.substr(0, length)));
      rest.remove_prefix(length);
    }
  };
  const OnWord on_normalized = [&](AlignedView stretch) { pre_tokenizer_.split(stretch, in_parts); };
  const auto origins = own_origins(with_origins || pre_tokenizer_.needs_origins() ? text : "");
  find_in(before_normalizer_, {text, origins},
          [&](AlignedView stretch) { find_in(after_normalizer_, normalizer_.apply(stretch).view(), on_normalized); });
}

Tokenizer::WithOffsets Pipeline::encode(std::string_view text, bool with_offsets) const {
  Tokenizer::WithOffsets result;
  const auto on_token = [&](int32_t id, AlignedView source) {
    result.ids.push_back(id);
    if (with_offsets)
      result.offsets.push_back({.start = source.origins.front().start, .end = source.origins.back().end});
  };
  // Most words come again, so the model sees each only once.
  std::vector<Model::Token> tokens;
  ByText<std::pair<size_t, size_t>> known;
  const auto on_word = [&](AlignedView word) {
    auto found = known.find(word.text);
    if (found == known.end()) {
      if (word.text.size() > longest_word) refuse("the text has a word of more than {}.", format_bytes(longest_word));
      const size_t first = tokens.size();
      model_->append_word(word.text, tokens);
      found = known.emplace(word.text, std::pair(first, tokens.size())).first;
    }
    int32_t start = 0;
    for (size_t i = found->second.first; i < found->second.second; ++i) {
      const auto [id, end] = tokens[i];
      start = std::min(start, end - 1);
      on_token(id, word.slice(word.text.substr(start, end - start)));
      start = end;
    }
  };
  split(text, with_offsets, on_word, on_token);
  return result;
}

bool Pipeline::splits_between(std::string_view before, std::string_view after) const {
  const auto pieces_of = [&](std::initializer_list<std::string_view> texts) {
    std::vector<std::pair<std::string, int32_t>> pieces;
    for (const std::string_view text : texts) {
      split(
          text, /*with_origins=*/false, [&](AlignedView word) { pieces.emplace_back(word.text, -1); },
          [&](int32_t id, AlignedView /*source*/) { pieces.emplace_back("", id); });
    }
    return pieces;
  };
  return pieces_of({before, after}) == pieces_of({std::string(before).append(after)});
}

std::string Pipeline::decode(int32_t id, bool is_first) const {
  if (tokens_[id].empty()) return "";
  const bool is_the_models = id < std::ssize(model_->tokens()) && !model_->tokens()[id].empty();
  return !is_the_models && pre_tokenizer_.spells_bytes() ? tokens_[id] : decoder_.decode(tokens_[id], is_first);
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
  if (!model_->encodes_like(*other.model_)) return "its merges";
  if (tokens_in_effect() != other.tokens_in_effect()) return "its added tokens";
  if (normalizer_ != other.normalizer_) return "its normalizer";
  if (pre_tokenizer_ != other.pre_tokenizer_) return "its pre-tokenizer";
  if (post_processor_ != other.post_processor_) return "its post-processor";
  if (end_of_text_ != other.end_of_text_) return "its end-of-text token";
  return std::nullopt;
}

}  // namespace lockstep::tokenizers
