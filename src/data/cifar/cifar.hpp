#pragma once

#include "lockstep/io/file_content.hpp"

namespace lockstep {

/// One of CIFAR-10's binary batches: records of a label, and then 32 × 32 bytes each of red, green and blue.
class CifarBatch {
 public:
  static constexpr int64_t side = 32;
  static constexpr int64_t channels = 3;
  static constexpr int32_t classes = 10;

  explicit CifarBatch(FileContent file);

  const FileContent& file() const { return file_; }
  int64_t samples() const { return std::ssize(file_.bytes()) / record_bytes; }
  int32_t label(int64_t sample) const { return std::to_integer<int32_t>(file_.bytes()[sample * record_bytes]); }
  std::span<const std::byte> planes(int64_t sample) const {
    return file_.bytes().subspan((sample * record_bytes) + 1, record_bytes - 1);
  }

 private:
  static constexpr int64_t record_bytes = 1 + (channels * side * side);

  FileContent file_;
};

}  // namespace lockstep
