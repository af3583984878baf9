#include "lockstep/core/text.hpp"
#include "data/charset.hpp"
#include "data/formats.hpp"
#include "data/text/documents.hpp"
#include "data/text/json_documents.hpp"
#include "data/text/token_source.hpp"
#include "data/text/tokenizer_option.hpp"
#include "lockstep/io/folder.hpp"

namespace lockstep {
namespace {

// Every rank keeps all the tokens of a text in its own memory.
constexpr size_t most_tokens = size_t{1} << 30U;

OpenedSource open_text(const std::filesystem::path& path, const Charset& charset, const std::string& field,
                       int64_t context, const Encoding& encoding, const SourceRequest& request) {
  if (encoding.id_count == 0) {
    refuse("{} is text, but nothing says how the training data was tokenized.\n  Set \"data.train.tokenizer\".",
           path.string());
  }
  const Tokenizer tokenizer(encoding.files, "the tokenizer");
  const auto tokens = std::make_shared<std::vector<std::byte>>();
  DocumentEncoder encoder(tokenizer, field, request.reading.threads, [&](std::span<const std::byte> more) {
    if (tokens->size() + more.size() > most_tokens * token_bytes(tokenizer.size())) {
      refuse("{} has more than {}.\n  Run `lockstep tokenize` on it once, and set \"format\" to \"tokens\".",
             path.string(), count_of(most_tokens, "token"));
    }
    tokens->insert(tokens->end(), more.begin(), more.end());
  });
  encoder.add(path, charset);

  OpenedSource opened =
      cut_into_samples({.name = path.string(), .runs = {*tokens}, .memory = tokens}, context, encoding, request);
  opened.notices.push_back(
      {.text = fmt::format("{}: {}, {} ({}, {})", path.string(), count_of(encoder.documents(), "document"),
                           count_of(encoder.tokens(), "token"), tokenizer.type(), count_of(tokenizer.size(), "id"))});
  if (const auto loss = tokenizer.describe_loss()) {
    opened.notices.push_back({.text = fmt::format("{}: {}", path.string(), *loss), .warning = true});
  }
  return opened;
}

SourceOptions read_text_options(const Section& source) {
  const std::filesystem::path path = source.file("path", "a text file, a JSON Lines file, or a folder of either");
  const int64_t context = read_context(source);
  const TokenizerOption tokenizer(source);
  const std::string field = source.text("field", "text", "the key of the text in each line of JSON Lines");
  const Charset charset = read_charset(source);
  return {.open = [=](const SourceRequest& request) {
    return open_text(path, charset_for(charset, request), field, context, tokenizer.encoding_for_text(request),
                     request);
  }};
}

std::optional<std::string> find_field(const OutlineRequest& request) {
  std::vector<std::filesystem::path> files{request.path};
  if (std::filesystem::is_directory(request.path)) {
    files.clear();
    for (const std::string& name : files_below(request.path)) files.push_back(request.path / name);
  }
  for (const std::filesystem::path& file : files) {
    std::error_code unreadable;
    if (!is_json_lines(file.string()) || std::filesystem::file_size(file, unreadable) == 0) continue;
    return request.field ? *request.field : find_text_field({FileContent(file), {.name = request.encoding}});
  }
  if (request.field) refuse("--field names a key of JSON Lines, but {} has none. Remove it.", request.path.string());
  return std::nullopt;
}

DataOutline outline_text(const OutlineRequest& request) {
  TextOutline outline{.field = find_field(request)};
  DocumentEncoder encoder(Tokenizer(), outline.field.value_or(""), 1, [](auto /*tokens*/) {});
  encoder.add(request.path, {.name = request.encoding});
  outline.bytes = encoder.tokens();
  return outline;
}

}  // namespace

Format text_format() {
  return {.name = "text",
          .read_options = read_text_options,
          .keys_for = keys_with_path,
          .holds_tokens = true,
          .model_use = ModelUse::generate,
          .recognises = [](const OutlineRequest&) { return true; },
          .outline = outline_text,
          .init_flags = {"--field", "--encoding"}};
}

}  // namespace lockstep
