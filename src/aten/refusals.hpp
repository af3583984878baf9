#pragma once

#include <map>
#include <string>
#include <vector>

#include "lockstep/pt2/program.hpp"

namespace lockstep::aten {

/// Gathers all that a program cannot be translated for, so that the user learns of it at once.
class Refusals {
 public:
  /// The first line of `reason` goes on from the op's name, and further ones give the fix.
  void add(const pt2::Node& node, const std::string& reason);
  /// Refuses, if anything was added.
  void report() const;

 private:
  struct Group {
    std::string problem;
    std::string fix;
    std::vector<std::string> places;  ///< The first few that differ.
    int64_t other_calls = 0;
  };

  std::vector<Group> groups_;
  std::map<std::string, size_t> group_of_;
};

}  // namespace lockstep::aten
