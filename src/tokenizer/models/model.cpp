#include "tokenizer/models/model.hpp"

#include <nlohmann/json.hpp>

#include "lockstep/core/error.hpp"

namespace lockstep::tokenizers {

Model::Type Model::type_of(const Part& description) {
  // The oldest files name no type.
  std::string type = description["type"].text_or("");
  if (type.empty() && description["vocab"].json().is_array()) type = "Unigram";
  if (type.empty()) type = description["max_input_chars_per_word"].is_null() ? "BPE" : "WordPiece";
  if (type == "WordPiece") return Type::word_piece;
  if (type == "Unigram") {
    description.reject(
        "is of the type \"Unigram\", which lockstep does not implement.\n  Choose a model whose tokenizer is BPE or "
        "WordPiece");
  }
  if (type != "BPE") description["type"].reject_as_unsupported();
  if (description["merges"].is_null()) description.reject("has no \"merges\": lockstep implements BPE and WordPiece");
  const Part dropout = description["dropout"];
  if (!dropout.is_null() && dropout.json() != 0) dropout.reject_as_unsupported();
  for (const char* key : {"continuing_subword_prefix", "end_of_word_suffix"}) {
    if (!description[key].text_or("").empty()) description[key].reject_as_unsupported();
  }
  return Type::bpe;
}

Model::Model(const Part& vocabulary) {
  ids_.reserve(vocabulary.json().size());
  vocabulary.for_each_id([&](const std::string& token, int32_t id) {
    if (id >= std::ssize(tokens_)) tokens_.resize(id + 1);
    if (!tokens_[id].empty()) vocabulary.reject(fmt::format("gives the id {} to two tokens", id));
    tokens_[id] = token;
    ids_.emplace(token, id);
  });
  if (tokens_.empty()) vocabulary.reject("has no token");
}

std::optional<int32_t> Model::id_of(std::string_view token) const {
  const auto found = ids_.find(token);
  return found != ids_.end() ? std::optional(found->second) : std::nullopt;
}

}  // namespace lockstep::tokenizers
