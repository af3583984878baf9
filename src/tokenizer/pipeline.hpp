#pragma once

#include "tokenizer/added_tokens.hpp"
#include "tokenizer/decoder.hpp"
#include "tokenizer/models/model.hpp"
#include "tokenizer/normalizer.hpp"
#include "tokenizer/post_processor.hpp"
#include "tokenizer/pre_tokenizer.hpp"

namespace lockstep::tokenizers {

/// The stages of Hugging Face's `tokenizers`: added tokens, normalizer, pre-tokenizer, model, post-processor, decoder.
class Pipeline {
 public:
  /// A tokenizer.json, whose `padding` and `truncation` are left to the caller, and a tokenizer_config.json.
  Pipeline(const Part& description, const Part& config, bool is_bare);

  int64_t size() const { return std::ssize(tokens_); }
  std::optional<int32_t> begin_of_text() const { return begin_of_text_; }
  std::optional<int32_t> end_of_text() const { return end_of_text_; }
  std::optional<int32_t> padding() const { return padding_; }
  const PostProcessor& post_processor() const { return post_processor_; }
  const Model& model() const { return *model_; }
  const std::vector<std::string>& tokens() const { return tokens_; }
  std::optional<int32_t> id_of(std::string_view token) const;
  /// Null for a token that is the model's alone.
  const AddedToken* added_token(int32_t id) const;

  /// Without the post-processor's ids. `text` is valid UTF-8.
  Tokenizer::WithOffsets encode(std::string_view text, bool with_offsets) const;
  /// Whether the two texts have the same words and added tokens apart as together.
  bool splits_between(std::string_view before, std::string_view after) const;
  std::string decode(int32_t id, bool is_first) const;

  /// The first thing in which the two differ, as in "its merges", or nothing if they give the same ids.
  std::optional<std::string_view> difference_from(const Pipeline& other) const;

 private:
  using OnToken = std::function<void(int32_t, AlignedView)>;

  void split(std::string_view text, bool with_origins, const OnWord& on_word, const OnToken& on_token) const;
  std::optional<int32_t> id_named_by(const Part& name) const;
  /// The added tokens that are found in text, less what does not bear on that.
  std::vector<AddedToken> tokens_in_effect() const;

  Normalizer normalizer_;
  PreTokenizer pre_tokenizer_;
  std::unique_ptr<const Model> model_;
  Decoder decoder_;
  std::vector<AddedToken> added_;
  bool split_special_tokens_;
  AddedTokenFinder before_normalizer_;
  AddedTokenFinder after_normalizer_;
  std::vector<std::string> tokens_;  ///< The model's and the added ones, by id.
  PostProcessor post_processor_;
  std::optional<int32_t> begin_of_text_;
  std::optional<int32_t> end_of_text_;
  std::optional<int32_t> padding_;
};

}  // namespace lockstep::tokenizers
