#pragma once

// For `init`: what tables and lists of edges have in common.

#include "lockstep/data/outline.hpp"
#include "lockstep/io/text_content.hpp"

namespace lockstep {

TextContent content_of(const OutlineRequest& request);

/// Not a folder, nor a file whose name says that it is prose or JSON Lines.
bool may_hold_rows(const OutlineRequest& request);

bool is_named_as_table(const OutlineRequest& request);

}  // namespace lockstep
