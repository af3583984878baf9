#include "data/text/documents.hpp"

#include <array>

#include "data/text/json_documents.hpp"
#include "lockstep/core/error.hpp"
#include "lockstep/io/folder.hpp"

namespace lockstep {
namespace {

namespace fs = std::filesystem;

constexpr size_t piece_bytes = size_t{1} << 19U;
constexpr size_t most_waiting_bytes = 32 * piece_bytes;

std::string with_line_feeds(std::string_view text) {
  std::string converted;
  while (true) {
    const size_t carriage_return = text.find('\r');
    converted += text.substr(0, carriage_return);
    if (carriage_return == std::string_view::npos) return converted;
    text.remove_prefix(carriage_return + 1);
    if (!text.starts_with('\n')) converted += '\n';
  }
}

/// A long text is encoded in pieces, on many threads. They end only where that changes no token.
size_t piece_length(std::string_view text, const Tokenizer& tokenizer) {
  constexpr size_t margin = 2048;
  for (size_t at = piece_bytes, refused = 0; at < text.size(); ++at) {
    const bool blank = text[at] == ' ' || text[at] == '\n' || text[at] == '\r';
    if (!blank || text[at - 1] <= ' ' || text[at - 1] > '~') continue;
    const std::string before = with_line_feeds(text.substr(at - margin, margin));
    if (tokenizer.may_cut_between(before, with_line_feeds(text.substr(at, margin)))) return at;
    ++refused;
    at += refused * refused;  // Some tokenizers refuse every place.
  }
  return text.size();
}

}  // namespace

DocumentEncoder::DocumentEncoder(Tokenizer tokenizer, std::string field, int threads, Sink sink)
    : tokenizer_(std::move(tokenizer)), field_(std::move(field)), workers_(threads), sink_(std::move(sink)) {}

void DocumentEncoder::add(const fs::path& path, const Charset& charset) {
  const int64_t before = documents_;
  std::error_code unreadable;
  if (fs::is_directory(path, unreadable)) {
    for (const std::string& name : files_below(path)) {
      if (fs::file_size(path / name, unreadable) != 0) add_file(TextContent(FileContent(path / name), charset));
    }
  } else {
    add_file(TextContent(FileContent(path), charset));
  }
  if (documents_ == before) refuse("{} has no text in it.", path.string());
  encode_pieces();
}

void DocumentEncoder::add_file(const TextContent& file) {
  if (is_json_lines(file.name())) {
    return for_each_json_document(file, field_, [&](std::string text) { add_piece(std::move(text), true, true); });
  }
  const std::string_view text = file.text();
  for (size_t start = 0; start < text.size();) {
    const size_t length = piece_length(text.substr(start), tokenizer_);
    add_piece(with_line_feeds(text.substr(start, length)), start == 0, start + length == text.size());
    start += length;
  }
}

void DocumentEncoder::add_piece(std::string text, bool starts_a_document, bool ends_a_document) {
  if (text.empty()) return;
  waiting_bytes_ += text.size() + sizeof(Piece);
  pieces_.push_back(
      {.text = std::move(text), .starts_a_document = starts_a_document, .ends_a_document = ends_a_document});
  if (starts_a_document) ++documents_;
  if (waiting_bytes_ >= most_waiting_bytes) encode_pieces();
}

int32_t DocumentEncoder::separator() const {
  if (const std::optional<int32_t> id = tokenizer_.end_of_text()) return *id;
  refuse(
      "the tokenizer names no end-of-text token to put between documents.\n  Name one in its folder's "
      "tokenizer_config.json, as in {{\"eos_token\": \"</s>\"}}.");
}

void DocumentEncoder::encode_pieces() {
  workers_.for_each(std::ssize(pieces_), [&](int64_t i) { pieces_[i].ids = tokenizer_.encode(pieces_[i].text); });
  const size_t width = token_bytes(tokenizer_.size());
  std::vector<std::byte> bytes;
  const auto append = [&](std::span<const int32_t> ids) {
    size_t at = bytes.size();
    bytes.resize(at + (ids.size() * width));
    for (const int32_t id : ids) {
      for (size_t byte = 0; byte < width; ++byte) bytes[at++] = static_cast<std::byte>(id >> (8 * byte));
    }
    tokens_ += std::ssize(ids);
  };
  const std::span<const int32_t> suffix = tokenizer_.suffix();
  const bool ends_itself = !suffix.empty() && suffix.back() == tokenizer_.end_of_text();
  for (const Piece& piece : pieces_) {
    if (piece.starts_a_document && tokens_ > 0 && !ends_itself) append(std::array{separator()});
    if (piece.starts_a_document) append(tokenizer_.prefix());
    append(piece.ids);
    if (piece.ends_a_document) append(suffix);
  }
  sink_(bytes);
  pieces_.clear();
  waiting_bytes_ = 0;
}

}  // namespace lockstep
