#include "lockstep/tokenizer/tokenizer.hpp"

#include <nlohmann/json.hpp>

#include <algorithm>

#include "lockstep/core/files.hpp"
#include "lockstep/io/text_content.hpp"
#include "lockstep/tokenizer/files.hpp"
#include "tokenizer/classes.hpp"
#include "tokenizer/pipeline.hpp"

namespace lockstep {
namespace {

namespace fs = std::filesystem;
using namespace tokenizers;

constexpr int64_t byte_ids = 256;
constexpr size_t largest_file = size_t{64} << 20U;

// A link that leads nowhere counts, so that reading it fails aloud.
bool is_there(const fs::path& path) {
  std::error_code absent;
  return fs::exists(fs::symlink_status(path, absent));
}

bool has_pair(const fs::path& folder) { return is_there(folder / vocabulary_file) && is_there(folder / merges_file); }

std::shared_ptr<const Pipeline> bare_gpt2(const Tokenizer::Files& files, std::string_view origin) {
  SortedJson description = describe_pair(files, TokenizerClass::gpt2, origin);
  const SortedJson& vocabulary = description.at("model").at("vocab");
  // As transformers does, give end-of-text the next id if it has none.
  const int32_t next = vocabulary.empty() ? 0 : std::max_element(vocabulary.begin(), vocabulary.end())->get<int>() + 1;
  description["added_tokens"].push_back(
      {{"content", gpt2_end_of_text}, {"id", vocabulary.value(gpt2_end_of_text, next)}});
  const SortedJson config(default_special_tokens(TokenizerClass::gpt2));
  const std::string name = name_in(origin, vocabulary_file);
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

bool Tokenizer::is_in(const fs::path& folder) { return is_there(folder / description_file) || has_pair(folder); }

Tokenizer::Files Tokenizer::read_files(const fs::path& folder) {
  if (!is_in(folder)) {
    refuse("{} is not a folder with {}, or with {} and {}.\n  Name a model's folder as the tokenizer, or \"bytes\".",
           folder.string(), description_file, vocabulary_file, merges_file);
  }
  Files found;
  for (const char* name : {description_file, config_file, vocabulary_file, merges_file, special_tokens_file,
                           added_tokens_file, chat_template_file, model_config_file}) {
    if (is_there(folder / name)) found[name] = read_file(folder / name, largest_file, ExitCode::bad_input);
  }
  // A file of so common a name may be about anything.
  if (found[model_config_file].find("\"model_type\"") == std::string::npos) found.erase(model_config_file);
  return consolidate(std::move(found), folder.string());
}

int64_t Tokenizer::size() const { return pipeline_ ? pipeline_->size() : byte_ids; }

std::optional<int32_t> Tokenizer::begin_of_text() const {
  return pipeline_ ? pipeline_->begin_of_text() : std::nullopt;
}

std::optional<int32_t> Tokenizer::end_of_text() const {
  return pipeline_ ? pipeline_->end_of_text() : std::optional<int32_t>(byte_ids - 1);
}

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
  if (const size_t valid = valid_length(text); valid < text.size()) {
    refuse("the text to tokenize is not UTF-8, from its byte {}.", valid + 1);
  }
  return pipeline_->encode(text);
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
    if (id >= 0 && id < size()) text += pipeline_ ? pipeline_->decode(id) : std::string(1, static_cast<char>(id));
  }
  return text;
}

std::optional<std::string_view> Tokenizer::difference_from(const Tokenizer& other) const {
  if (pipeline_ && other.pipeline_) return pipeline_->difference_from(*other.pipeline_);
  return pipeline_ == other.pipeline_ ? std::nullopt : std::optional<std::string_view>("its vocabulary");
}

}  // namespace lockstep
