#pragma once

// Globs over the names of a model's tensors, as a config gives them.

#include <span>
#include <string>

#include "lockstep/model/parameter.hpp"

namespace lockstep {

/// By its own name, long or short, or by one that it has in a layer which is tied to it.
bool matches(const std::string& glob, const Parameter& parameter);

/// As in a .gitignore, the last glob that matches decides, and one that starts with ! exempts.
bool selects(std::span<const std::string> globs, const Parameter& parameter);

/// Refuses a glob of the config's `key` that matches none of `parameters`, and suggests others.
void check_globs(const std::string& key, std::span<const std::string> globs, std::span<const Parameter> parameters);

/// "h.3.mlp.weight" gives "h.*.mlp.weight".
std::string with_any_index(const std::string& name);

/// The first few names, in quotes. Those that differ only in an index are there once.
std::string summarise_names(std::span<const Parameter> parameters);

}  // namespace lockstep
