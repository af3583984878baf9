#pragma once

#include <cstddef>
#include <cstdint>
#include <limits>
#include <span>
#include <string>

#include "lockstep/core/tensor_type.hpp"

namespace lockstep {

/// What the loss takes the labels for.
enum class TargetKind { classes, values };

/// One sample, without a batch axis.
struct SampleSpec {
  TensorType input;   ///< f32, with at least one axis.
  TensorType target;  ///< A class is i32[]. Values are f32, with at least one axis.

  TargetKind target_kind() const { return target.dtype == DType::i32 ? TargetKind::classes : TargetKind::values; }
  bool operator==(const SampleSpec&) const = default;
};

struct SourceInfo {
  int64_t samples = 0;
  SampleSpec spec;
  /// Of the content alone: moving or compressing a file does not change it.
  uint64_t fingerprint = 0;
  /// Where the inputs and the targets come from, for messages.
  std::string inputs_name;
  std::string targets_name;
  /// This many samples speak for all the targets, so that generated data of any size opens at once.
  int64_t representative_samples = std::numeric_limits<int64_t>::max();
};

/// What a format provides: samples by their id, which counts from 0 in file order. Any thread may call any method.
class SampleSource {
 public:
  virtual ~SampleSource() = default;

  virtual const SourceInfo& info() const = 0;
  virtual void read_input(int64_t id, std::span<float> input) const = 0;
  virtual void read_target(int64_t id, std::span<std::byte> target) const = 0;
  /// Fails if a file that is still being read from was written to since it was opened.
  virtual void check_unchanged() const {}
};

}  // namespace lockstep
