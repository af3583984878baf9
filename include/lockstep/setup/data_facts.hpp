#pragma once

#include <string>
#include <string_view>

#include "lockstep/model/model.hpp"

namespace lockstep {

/// As JSON, for a checkpoint or an incident.
std::string to_text(const DataFacts& facts);

/// The reverse. Refuses what is garbled, as being in `origin`.
DataFacts data_facts_from(std::string_view text, const std::string& origin);

}  // namespace lockstep
