#pragma once

#include "lockstep/io/text_content.hpp"

namespace lockstep {

/// A few columns of names or whole numbers are edges, unless something shows a table.
bool looks_like_edges(const TextContent& content, bool named_as_table);

}  // namespace lockstep
