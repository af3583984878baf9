#include "lockstep/tokenizer/tokenizer.hpp"

#include <nlohmann/json.hpp>

#include <algorithm>

#include "lockstep/core/files.hpp"
#include "lockstep/io/folder.hpp"
#include "lockstep/io/text_content.hpp"
#include "lockstep/tokenizer/files.hpp"
#include "tokenizer/classes.hpp"
#include "tokenizer/models/word_piece.hpp"
#include "tokenizer/pipeline.hpp"

namespace lockstep {
namespace {

namespace fs = std::filesystem;
using namespace tokenizers;

constexpr int64_t byte_ids = 256;
constexpr size_t largest_file = size_t{64} << 20U;

bool has_pair(const fs::path& folder) { return is_listed(folder / vocabulary_file) && is_listed(folder / merges_file); }

std::shared_ptr<const Pipeline> bare_gpt2(const Tokenizer::Files& files, std::string_view origin) {
  const SortedJson config(default_special_tokens(TokenizerClass::gpt2));
  const std::string name = name_in(origin, vocabulary_file);
  SortedJson description = describe_vocabulary(files, TokenizerClass::gpt2, origin);
  apply_rules(TokenizerClass::gpt2, Part(config, name), description);
  const SortedJson& vocabulary = description.at("model").at("vocab");
  // As transformers does, give end-of-text the next id if it has none.
  const int32_t next = vocabulary.empty() ? 0 : std::max_element(vocabulary.begin(), vocabulary.end())->get<int>() + 1;
  description["added_tokens"].push_back(
      {{"content", gpt2_end_of_text}, {"id", vocabulary.value(gpt2_end_of_text, next)}});
  return std::make_shared<const Pipeline>(Part(description, name), Part(config, name), /*is_bare=*/true);
}

std::shared_ptr<const Pipeline> described(const Tokenizer::Files& files, std::string_view origin) {
  const std::string name = name_in(origin, description_file);
  const std::string config_name = name_in(origin, config_file);
  const SortedJson description = parse_object(files.at(description_file), name);
  const SortedJson config = parse_object(files.contains(config_file) ? files.at(config_file) : "{}", config_name);
  return std::make_shared<const Pipeline>(Part(description, name), Part(config, config_name), /*is_bare=*/false);
}

/// The length of the longest start of `text` that is UTF-8.
size_t valid_length(std::string_view text) {
  size_t at = 0;
  while (at < text.size()) {
    const size_t length = static_cast<uint8_t>(text[at]) < 0x80 ? 1 : utf8_length(text.substr(at));
    if (length == 0) break;
    at += length;
  }
  return at;
}

void check_is_utf8(std::string_view text) {
  if (const size_t valid = valid_length(text); valid < text.size()) {
    refuse("the text to tokenize is not UTF-8, from its byte {}.", valid + 1);
  }
}

std::string_view from_next_character(std::string_view text) {
  do {
    text.remove_prefix(std::min<size_t>(text.size(), 1));
  } while (!text.empty() && utf8_length(text) == 0);
  return text;
}

}  // namespace

Tokenizer::Tokenizer(const Files& files, std::string_view origin) {
  if (files.contains(description_file)) {
    pipeline_ = described(files, origin);
  } else if (files.contains(vocabulary_file)) {
    pipeline_ = bare_gpt2(files, origin);
  }
}

bool Tokenizer::is_in(const fs::path& folder) {
  return is_listed(folder / description_file) || has_pair(folder) || is_listed(folder / word_pieces_file);
}

void Tokenizer::check_has_no_other_kind(const fs::path& folder) {
  for (const char* file : {"tokenizer.model", "spiece.model", "sentencepiece.bpe.model", "tekken.json"}) {
    if (!is_listed(folder / file)) continue;
    refuse(
        "{0} is a tokenizer that lockstep reads only as a {1}. To write that beside it:\n"
        "  python -c 'import transformers as t; t.AutoTokenizer.from_pretrained(\"{2}\").backend_tokenizer"
        ".save(\"{2}/{1}\")'",
        (folder / file).string(), description_file, folder.string());
  }
  for (const char* file : {vocabulary_file, merges_file}) {
    if (!is_listed(folder / file)) continue;
    refuse("{} is only half of a tokenizer.\n  Give the folder its {}, or both {} and {}.", (folder / file).string(),
           description_file, vocabulary_file, merges_file);
  }
}

Tokenizer::Files Tokenizer::read_files(const fs::path& folder) {
  if (!is_in(folder)) {
    check_has_no_other_kind(folder);
    refuse("{} is not a folder with {}, with {} and {}, or with {}.\n  Name a model as the tokenizer, or \"bytes\".",
           folder.string(), description_file, vocabulary_file, merges_file, word_pieces_file);
  }
  std::vector<fs::path> names{
      description_file,    config_file,       vocabulary_file,    merges_file,       word_pieces_file,
      special_tokens_file, added_tokens_file, chat_template_file, model_config_file, generation_config_file,
      chat_settings_file};
  if (is_listed(folder / chat_templates_folder)) {
    for (const std::string& name : list_folder(folder / chat_templates_folder).files) {
      if (name.ends_with(".jinja")) names.push_back(fs::path(chat_templates_folder) / name);
    }
  }
  Files found;
  for (const fs::path& name : names) {
    if (is_listed(folder / name)) found[name] = read_file(folder / name, largest_file, ExitCode::bad_input);
  }
  // A file of so common a name may be about anything.
  if (found[model_config_file].find("\"model_type\"") == std::string::npos) found.erase(model_config_file);
  return consolidate(std::move(found), folder.string());
}

std::string_view Tokenizer::type() const {
  if (!pipeline_) return "bytes";
  return dynamic_cast<const WordPiece*>(&pipeline_->model()) != nullptr ? "WordPiece" : "BPE";
}

int64_t Tokenizer::size() const { return pipeline_ ? pipeline_->size() : byte_ids; }

std::optional<int32_t> Tokenizer::begin_of_text() const {
  return pipeline_ ? pipeline_->begin_of_text() : std::nullopt;
}

std::optional<int32_t> Tokenizer::end_of_text() const {
  return pipeline_ ? pipeline_->end_of_text() : std::optional<int32_t>(byte_ids - 1);
}

std::optional<int32_t> Tokenizer::padding() const { return pipeline_ ? pipeline_->padding() : std::nullopt; }

std::optional<int32_t> Tokenizer::id_of(std::string_view token) const {
  return pipeline_ ? pipeline_->id_of(token) : std::nullopt;
}

std::string_view Tokenizer::token(int32_t id) const {
  return pipeline_ && id >= 0 && id < size() ? pipeline_->tokens()[id] : std::string_view();
}

bool Tokenizer::is_added(int32_t id) const { return pipeline_ && pipeline_->added_token(id) != nullptr; }

bool Tokenizer::is_special(int32_t id) const { return is_added(id) && pipeline_->added_token(id)->special; }

std::span<const int32_t> Tokenizer::prefix() const {
  return pipeline_ ? std::span(pipeline_->post_processor().prefix) : std::span<const int32_t>();
}

std::span<const int32_t> Tokenizer::suffix() const {
  return pipeline_ ? std::span(pipeline_->post_processor().suffix) : std::span<const int32_t>();
}

std::vector<int32_t> Tokenizer::encode(std::string_view text) const {
  if (!pipeline_) {
    const auto* bytes = reinterpret_cast<const uint8_t*>(text.data());
    return {bytes, bytes + text.size()};
  }
  check_is_utf8(text);
  return pipeline_->encode(text, /*with_offsets=*/false).ids;
}

Tokenizer::WithOffsets Tokenizer::encode_with_offsets(std::string_view text) const {
  if (!pipeline_) {
    WithOffsets result{.ids = encode(text)};
    for (size_t at = 0; at < text.size(); ++at) result.offsets.push_back({.start = at, .end = at + 1});
    return result;
  }
  check_is_utf8(text);
  return pipeline_->encode(text, /*with_offsets=*/true);
}

bool Tokenizer::may_cut_between(std::string_view before, std::string_view after) const {
  if (!pipeline_) return true;
  before = from_next_character(before);
  after = after.substr(0, valid_length(after));
  // A pattern that counts characters may end a word here by chance, but not from two starts.
  return pipeline_->splits_between(before, after) && pipeline_->splits_between(from_next_character(before), after);
}

std::optional<std::string> Tokenizer::describe_loss() const {
  const std::optional<uint8_t> byte = pipeline_ ? pipeline_->model().lost_byte() : std::nullopt;
  if (!byte) return std::nullopt;
  return fmt::format(
      "the tokenizer has no token for some bytes of the text, such as {:#04x}, and leaves them out as "
      "it does in transformers",
      *byte);
}

std::string Tokenizer::decode(std::span<const int32_t> ids) const {
  std::string text;
  for (const int32_t id : ids) {
    if (id < 0 || id >= size()) continue;
    text += pipeline_ ? pipeline_->decode(id, /*is_first=*/false) : std::string(1, static_cast<char>(id));
  }
  return text;
}

std::string Tokenizer::decode_first(int32_t id) const {
  return pipeline_ && id >= 0 && id < size() ? pipeline_->decode(id, /*is_first=*/true) : decode({&id, 1});
}

std::optional<std::string_view> Tokenizer::difference_from(const Tokenizer& other) const {
  if (pipeline_ && other.pipeline_) return pipeline_->difference_from(*other.pipeline_);
  return pipeline_ == other.pipeline_ ? std::nullopt : std::optional<std::string_view>("its vocabulary");
}

}  // namespace lockstep
