#pragma once

#include <map>
#include <string>

namespace lockstep {

using Variables = std::map<std::string, std::string>;

Variables current_environment();

/// Empty if it is not set.
std::string value_of(const Variables& environment, const std::string& name);
/// 0 if it is not set.
int number_of(const Variables& environment, const std::string& name);

/// `program` is a path, or a name to look for on the PATH.
bool can_run(const std::string& program);

}  // namespace lockstep
