#pragma once

#include <span>
#include <string>

#include "lockstep/core/events.hpp"
#include "lockstep/core/json.hpp"

namespace lockstep {

/// A line for each reason, with the ops and the layers that it holds for.
std::string describe_slow_paths(std::span<const SlowPath> paths);

/// As metrics.jsonl and `plan --json` give them.
Json slow_paths_json(std::span<const SlowPath> paths);

}  // namespace lockstep
