#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <vector>

namespace lockstep::api {

/// A program's own samples. Every rank must have the same ones: lockstep picks each rank's shard.
///
/// Several threads may call the methods at once. An exception ends the run, and its message is shown with the sample.
class Dataset {
 public:
  virtual ~Dataset() = default;

  virtual std::int64_t size() const = 0;
  /// Of one sample, such as {3, 32, 32}.
  virtual std::vector<std::int64_t> input_shape() const = 0;
  /// How many values one sample's target has. A class label is one.
  virtual std::int64_t target_size() const { return 1; }

  /// Fills `input` in row-major order, from the arguments alone. In training, `random_key` differs with the sample and
  /// the epoch but not with the rank: seed any augmentation with it, and the run still resumes exactly.
  virtual void read_input(std::int64_t index, std::optional<std::uint64_t> random_key,
                          std::span<float> input) const = 0;
  /// For `cross_entropy`, the target is the class's number, from 0.
  virtual void read_target(std::int64_t index, std::span<float> target) const = 0;
};

}  // namespace lockstep::api
