#pragma once

// Lists of hosts, as mpirun takes them.

#include <filesystem>
#include <string>
#include <string_view>
#include <vector>

#include "launch/layout.hpp"

namespace lockstep {

/// A number of hosts or of ranks. A refusal names `where`, and `alternatives` to a number.
int parse_count(std::string_view text, std::string_view where, std::string_view alternatives = {});

/// The entries of --host: "name", "name:slots" or "user@name:slots".
std::vector<Host> parse_hosts(const std::vector<std::string>& entries);

/// In Open MPI's syntax. Hosts with no slots, and those excluded by "^name", are left out.
std::vector<Host> read_hostfile(const std::filesystem::path& path);
/// The same, but a file of only comments, as Open MPI installs one, gives no hosts.
std::vector<Host> read_default_hostfile(const std::filesystem::path& path);

/// A file that gives mpirun these hosts.
std::string format_hostfile(const std::vector<Host>& hosts);

/// "node-a" for "node-a.example.org". An IP address stays whole.
std::string without_domain(const std::string& name);
/// A name without a domain stands for that name in any.
bool may_be_same(const std::string& one, const std::string& other);

}  // namespace lockstep
