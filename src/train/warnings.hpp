#pragma once

#include <string>
#include <vector>

#include "train/task.hpp"

namespace lockstep {

/// What a task may do, but probably does by mistake.
std::vector<std::string> warnings_about(const Task& task);

}  // namespace lockstep
