#pragma once

#include <optional>

#include "lockstep/tokenizer/tokenizer.hpp"

namespace lockstep {

struct TokenizeRequest {
  std::vector<std::filesystem::path> inputs;  ///< Each as the format `text` takes it.
  std::filesystem::path out;
  Tokenizer tokenizer;
  std::string field;                    ///< The key of the text in JSON Lines.
  std::optional<std::string> encoding;  ///< Of the inputs that have no byte-order mark. UTF-8 if absent.
  int threads = 1;
};

struct TokenizeResult {
  int64_t documents = 0;
  int64_t tokens = 0;
};

/// Writes the tokens that the format `text` would train on, for the format `tokens`: bare uint16 as
/// nanoGPT's, or uint32 for a vocabulary that needs them.
TokenizeResult write_tokens(const TokenizeRequest& request);

}  // namespace lockstep
