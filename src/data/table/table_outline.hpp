#pragma once

#include "lockstep/data/outline.hpp"
#include "lockstep/io/text_content.hpp"

namespace lockstep {

TableOutline outline_table(const TextContent& content, const OutlineRequest& request);

}  // namespace lockstep
