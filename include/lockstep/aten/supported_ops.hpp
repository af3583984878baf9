#pragma once

#include <string>

namespace lockstep::aten {

/// The names in the table of ops, by family, as a table in Markdown.
std::string supported_ops();

}  // namespace lockstep::aten
