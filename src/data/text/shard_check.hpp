#pragma once

// A shard does not name its tokenizer, and has no header. These go by its first ids.

#include <string_view>

#include "data/text/token_source.hpp"
#include "lockstep/tokenizer/tokenizer.hpp"

namespace lockstep {

/// Whether a file that starts with `head`, which is not empty, is what `tokenizer`, or bytes, would give for some text.
bool could_have_written(const Tokenizer& tokenizer, std::string_view head);

/// Refuses shards that are not from the pretrained model's tokenizer, of which `encoding` and the size of the model's
/// `vocabulary` may each be known.
void check_fit_for_pretrained(const TokenStream& shards, const Encoding& encoding, std::optional<int64_t> vocabulary);

}  // namespace lockstep
