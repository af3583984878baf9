#pragma once

#include <nlohmann/json_fwd.hpp>

#include <string_view>

#include "lockstep/core/error.hpp"

namespace lockstep {

/// Include <nlohmann/json.hpp> to use one. It is slow to compile, so headers do not.
using Json = nlohmann::ordered_json;

/// Takes comments and a byte-order mark; refuses duplicate keys and nesting deeper than 64.
/// An error starts with `origin` and gives the line.
Json parse_json(std::string_view text, std::string_view origin, ExitCode on_failure = ExitCode::bad_input);

}  // namespace lockstep
