#pragma once

#include <filesystem>
#include <functional>

#include "data/pipeline/workers.hpp"
#include "lockstep/io/text_content.hpp"
#include "lockstep/tokenizer/tokenizer.hpp"

namespace lockstep {

/// Turns documents into one run of tokens, with end-of-text between them. It holds some megabytes at a time.
class DocumentEncoder {
 public:
  /// Takes ids of `token_bytes` each.
  using Sink = std::function<void(std::span<const std::byte>)>;

  /// `field` is the key of the text in JSON Lines.
  DocumentEncoder(Tokenizer tokenizer, std::string field, int threads, Sink sink);

  /// A file, or all the files in a folder. Empty documents are left out, but a path without any text is refused.
  void add(const std::filesystem::path& path, const Charset& charset);

  int64_t documents() const { return documents_; }
  int64_t tokens() const { return tokens_; }

 private:
  struct Piece {
    std::string text;
    bool starts_a_document = false;
    bool ends_a_document = false;
    std::vector<int32_t> ids;
  };

  void add_file(const TextContent& file);
  void add_piece(std::string text, bool starts_a_document, bool ends_a_document);
  void encode_pieces();
  int32_t separator() const;

  Tokenizer tokenizer_;
  std::string field_;
  Workers workers_;
  Sink sink_;
  std::vector<Piece> pieces_;
  size_t waiting_bytes_ = 0;
  int64_t documents_ = 0;
  int64_t tokens_ = 0;
};

}  // namespace lockstep
