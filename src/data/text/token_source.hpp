#pragma once

// What the formats `text` and `tokens` share.

#include "lockstep/data/open_data.hpp"
#include "lockstep/io/file_content.hpp"

namespace lockstep {

/// Runs of ids, each of `token_bytes`, that read as one. The runs lie in `files`, or in `memory`.
struct TokenStream {
  std::string name;
  std::vector<std::span<const std::byte>> runs;
  std::vector<FileContent> files;
  std::shared_ptr<const std::vector<std::byte>> memory;
};

int64_t read_context(const Section& source);

/// Sample i starts at token i · context, and its targets are the tokens one place on. A holdout is the stream's tail,
/// unless that would part copies.
OpenedSource cut_into_samples(TokenStream stream, int64_t context, const Encoding& encoding,
                              const SourceRequest& request);

}  // namespace lockstep
