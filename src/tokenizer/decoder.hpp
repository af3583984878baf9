#pragma once

#include "tokenizer/part.hpp"

namespace lockstep::tokenizers {

/// Refuses a `decoder` other than ByteLevel. A file that names none gets that too, since nothing else undoes its
/// pre-tokenizer.
void check_decoder(const Part& description);

/// The bytes that a token of the model's vocabulary stands for.
std::string decode_token(const std::string& token);

}  // namespace lockstep::tokenizers
