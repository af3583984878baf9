#pragma once

// Lists in one string, as Open MPI, Slurm and the shell write them.

#include <iterator>
#include <sstream>
#include <string>
#include <vector>

namespace lockstep {

/// A last separator ends the list, and adds no empty entry.
inline std::vector<std::string> entries_in(const std::string& text, char separator) {
  std::vector<std::string> entries;
  std::istringstream list(text);
  for (std::string entry; std::getline(list, entry, separator);) entries.push_back(entry);
  return entries;
}

inline std::vector<std::string> words_in(const std::string& text) {
  std::istringstream words(text);
  return {std::istream_iterator<std::string>(words), {}};
}

}  // namespace lockstep
