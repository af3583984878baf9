#pragma once

// Which of a stream's tokens are held out.

#include "data/text/token_source.hpp"

namespace lockstep {

/// The places where training and held-out tokens take turns, if holding out the stream's tail, from `tail` on, would
/// part lines or documents from their copies. Each then goes where its first copy does.
Split split_around_duplicates(const TokenStream& stream, uint64_t fingerprint, int64_t tail, const Encoding& encoding,
                              const SourceRequest& request, std::vector<Notice>& notices);

/// The training tokens or the held-out ones, joined.
TokenStream side_of(const TokenStream& stream, size_t width, const Split& split, bool held_out);

/// None if there is no need: `is_sampled` says whether the fingerprint leaves whole runs out.
std::vector<ContentPart> parts_of(const TokenStream& stream, bool is_sampled);

}  // namespace lockstep
