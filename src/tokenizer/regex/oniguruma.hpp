#pragma once

#include "tokenizer/part.hpp"

namespace lockstep::tokenizers {

/// A file's pattern, which is for Oniguruma, in PCRE2's syntax. Refuses what PCRE2 would take in another sense.
std::string from_oniguruma(const Part& pattern);

}  // namespace lockstep::tokenizers
