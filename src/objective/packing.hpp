#pragma once

// Lists of plain values as bytes, for `OutputMetrics::pack`.

#include <algorithm>
#include <cstring>
#include <string>
#include <string_view>
#include <vector>

namespace lockstep::losses {

template <typename T>
void append_list(std::string& bytes, const std::vector<T>& values) {
  const size_t size = values.size();
  bytes.append(reinterpret_cast<const char*>(&size), sizeof size);
  bytes.append(reinterpret_cast<const char*>(values.data()), size * sizeof(T));
}

/// Takes the next list off the front of `bytes`.
template <typename T>
std::vector<T> take_list(std::string_view& bytes) {
  size_t size = 0;
  std::memcpy(&size, bytes.data(), sizeof size);
  std::vector<T> values(size);
  std::ranges::copy(bytes.substr(sizeof size, size * sizeof(T)), reinterpret_cast<char*>(values.data()));
  bytes.remove_prefix(sizeof size + (size * sizeof(T)));
  return values;
}

/// The same, but adds the list to `sums`.
template <typename T>
void add_list(std::string_view& bytes, std::vector<T>& sums) {
  const std::vector<T> values = take_list<T>(bytes);
  for (size_t i = 0; i < values.size(); ++i) sums[i] += values[i];
}

}  // namespace lockstep::losses
