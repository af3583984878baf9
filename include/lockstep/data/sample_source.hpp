#pragma once

#include <cstddef>
#include <cstdint>
#include <limits>
#include <optional>
#include <span>
#include <string>

#include "lockstep/core/error.hpp"
#include "lockstep/core/tensor_type.hpp"
#include "lockstep/data/encoding.hpp"

namespace lockstep {

/// What the loss takes the targets for.
enum class TargetKind {
  classes,  ///< i32[], or i32[context] for the next tokens.
  values,   ///< f32, with at least one axis.
  binary,   ///< The same, and from 0 to 1: the chance of a yes.
  /// The input is i32[2 + negatives]: a node, its true neighbour, then the negatives. The target is an i32[] of 0.
  ranking,
};

/// One sample, without a batch axis.
struct SampleSpec {
  TensorType input;  ///< f32; u8 for bytes, which stand for 0 to 1; i32 for tokens and nodes. With an axis or more.
  TensorType target;

  bool operator==(const SampleSpec&) const = default;
};

struct SourceInfo {
  int64_t samples = 0;
  SampleSpec spec;
  TargetKind target_kind = TargetKind::classes;
  int64_t classes = 0;  ///< Where the format knows how many there are, as a vocabulary does.
  /// Of the content alone: moving or compressing a file does not change it.
  uint64_t fingerprint = 0;
  /// Where the inputs and the targets come from, for messages.
  std::string inputs_name;
  std::string targets_name;
  /// The first this many samples speak for all the targets, so that data of any size opens at once.
  int64_t representative_samples = std::numeric_limits<int64_t>::max();
  Encoding encoding;
  /// How many samples to read at once. Above 1 only where that takes long, as decoding an image does.
  int read_threads = 1;
  bool skips_corrupt = false;  ///< In a batch, another sample stands in for one that throws `CorruptSample`.
  std::optional<size_t> own_augmentation;  ///< The step of `data.augment` that `read_input` applies by itself.
};

/// The key of the random numbers that are drawn for a sample in one epoch of training: its crop, its negatives.
/// Without one, as in evaluation, a sample is the same each time.
using SampleKey = std::optional<uint64_t>;

/// One sample cannot be read, though the others may be sound. `data.on_corrupt` says what follows.
class CorruptSample : public Error {
 public:
  explicit CorruptSample(const std::string& message) : Error(ExitCode::bad_input, message) {}
};

/// What a format provides: samples by their id, which counts from 0 in file order. Any thread may call any method.
/// Each span has the size that the spec gives, and is aligned for its type.
class SampleSource {
 public:
  virtual ~SampleSource() = default;

  virtual const SourceInfo& info() const = 0;
  /// May throw `CorruptSample`.
  virtual void read_input(int64_t id, SampleKey key, std::span<std::byte> input) const = 0;
  virtual void read_target(int64_t id, std::span<std::byte> target) const = 0;
  /// Where a user finds the sample, such as an image's file or "line 12". Empty if its id says it best.
  virtual std::string place_of(int64_t /*id*/) const { return {}; }
  /// Fails if a file that is still being read from was written to since it was opened.
  virtual void check_unchanged() const {}
};

/// A sample's memory as the floats, bytes or ids that it holds.
template <typename T>
std::span<T> elements_of(std::span<std::byte> bytes) {
  return {reinterpret_cast<T*>(bytes.data()), bytes.size() / sizeof(T)};
}

}  // namespace lockstep
