#pragma once

#include "pt2/fields.hpp"

namespace lockstep::pt2 {

/// Fills in where a node came from. That serves messages alone, so what cannot be read is left out.
void read_metadata(const Document& metadata, Node& node);

}  // namespace lockstep::pt2
