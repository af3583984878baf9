#pragma once

#include <algorithm>
#include <bit>
#include <string>
#include <vector>

#include "lockstep/data/open_data.hpp"
#include "support/helpers.hpp"
#include "support/targets.hpp"

namespace lockstep::test {

template <typename T>
std::string bytes_of(const std::vector<T>& values, std::endian byte_order = std::endian::little) {
  std::string bytes;
  for (const T& value : values) {
    bytes.append(reinterpret_cast<const char*>(&value), sizeof(T));
    if (byte_order != std::endian::native) std::reverse(bytes.end() - sizeof(T), bytes.end());
  }
  return bytes;
}

std::string idx_file(const std::vector<uint32_t>& shape, std::string_view elements, char type = 0x08);
std::string npy_with_dict(std::string_view dict, std::string_view elements, char version = 1);
/// `shape` is a Python tuple.
std::string npy_file(std::string_view descr, std::string_view shape, std::string_view elements);
std::string gzipped(std::string_view content);

/// Writes data files, and opens them by way of a config.
class DataFolder : public TemporaryFolder {
 public:
  /// `keys` is the inside of the `data` section.
  DataSets open(const std::string& keys, const TargetRequest& targets = {}, uint64_t seed = 1) const;
  /// Writes NAME-inputs and NAME-labels, and returns the key `name` with its section.
  std::string source(const std::string& name, std::string_view format, std::string_view inputs,
                     std::string_view labels) const;
  Dataset open_files(std::string_view format, std::string_view inputs, std::string_view labels,
                     const TargetRequest& targets = {}) const;
  /// The message with which `open_files` refuses these.
  std::string refusal(std::string_view format, std::string_view inputs, std::string_view labels) const;
};

/// A dataset's samples, laid end to end. Inputs that are bytes become 0 to 1.
struct Contents {
  std::vector<int64_t> ids;
  std::vector<float> inputs;
  std::vector<int32_t> labels;
  std::vector<float> values;
};

Contents contents_of(const Dataset& dataset);

}  // namespace lockstep::test
