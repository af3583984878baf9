#pragma once

#include <cstddef>
#include <cstdint>
#include <limits>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "lockstep/core/error.hpp"
#include "lockstep/data/encoding.hpp"
#include "lockstep/data/fields.hpp"

namespace lockstep {

struct SourceInfo {
  int64_t samples = 0;
  SampleSpec spec;
  int64_t classes = 0;  ///< Where the format knows how many there are, as a vocabulary does.
  /// Of the content alone: moving or compressing a file does not change it.
  uint64_t fingerprint = 0;
  /// Where the inputs and the targets come from, for messages.
  std::string inputs_name;
  std::string targets_name;
  std::vector<std::string> input_files;  ///< Where each input has a file of its own.
  /// The first this many samples speak for all the targets, so that data of any size opens at once.
  int64_t representative_samples = std::numeric_limits<int64_t>::max();
  Encoding encoding;
  /// How many samples to read at once. Above 1 only where that takes long, as decoding an image does.
  int read_threads = 1;
  bool skips_corrupt = false;  ///< In a batch, another sample stands in for one that throws `CorruptSample`.
  std::optional<size_t> own_augmentation;  ///< The step of `data.augment` that `read` applies by itself.

  /// Where a field comes from.
  const std::string& name_of(size_t field) const;
};

/// The key of the random numbers that are drawn for a sample in one epoch of training: its crop, its negatives.
/// Without one, as in evaluation, a sample is the same each time.
using SampleKey = std::optional<uint64_t>;

/// One sample cannot be read, though the others may be sound. `data.on_corrupt` says what follows.
class CorruptSample : public Error {
 public:
  explicit CorruptSample(const std::string& message) : Error(ExitCode::bad_input, message) {}
};

struct SampleLength {
  int64_t tokens = 0;   ///< That a pass takes: at least one, but none after the last that has a target.
  int64_t targets = 0;  ///< How many of the tokens have one. 0 if the sample's target is a label.
};

/// What a format provides: samples by their id, which counts from 0 in file order. Any thread may call any method.
class SampleSource {
 public:
  virtual ~SampleSource() = default;

  virtual const SourceInfo& info() const = 0;
  /// Fills the buffers that are not empty. May throw `CorruptSample`.
  virtual void read(int64_t id, SampleKey key, SampleBuffers fields) const = 0;
  /// For samples of uneven length. It reads nothing, so each rank can know the sizes of every rank's batches.
  virtual SampleLength length_of(int64_t /*id*/) const { return {}; }
  /// Where a user finds the sample, such as an image's file or "line 12". Empty if its id says it best.
  virtual std::string place_of(int64_t /*id*/) const { return {}; }
  /// Fails if a file that is still being read from was written to since it was opened.
  virtual void check_unchanged() const {}

  /// One field, with nothing drawn at random.
  void read_field(int64_t id, size_t field, std::span<std::byte> into) const;
  /// Likewise, the first target.
  void read_target(int64_t id, std::span<std::byte> into) const { read_field(id, info().spec.target_index(), into); }
};

}  // namespace lockstep
