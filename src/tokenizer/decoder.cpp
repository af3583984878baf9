#include "tokenizer/decoder.hpp"

#include "tokenizer/byte_level.hpp"

namespace lockstep::tokenizers {

void check_decoder(const Part& description) {
  for (const Part& step : description.steps("decoders")) {
    if (step["type"].text() != "ByteLevel") step["type"].reject_as_unsupported();
  }
}

std::string decode_token(const std::string& token) { return bytes_spelt_by(token).value_or(token); }

}  // namespace lockstep::tokenizers
