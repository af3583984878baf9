#pragma once

// A sample is a list of named tensors: the model's inputs, then the loss's targets.

#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "lockstep/core/tensor_type.hpp"

namespace lockstep {

/// What the data's only input, and its target, are called unless the config names them.
inline constexpr const char* default_input_name = "input";
inline constexpr const char* default_target_name = "target";

struct Field {
  std::string name;
  /// One sample's. An input is f32, u8 for bytes that stand for 0 to 1, or i32 for ids. A target is f32 or i32.
  TensorType type;
  bool is_target = false;
  int64_t ids = 0;  ///< How many tokens, nodes or items an i32 input can name. 0 where that is not known.

  bool operator==(const Field&) const = default;
};

/// A sample of uneven length has one input, i32[context]: at least one token, and then `no_token` to the end. Its
/// target is a label, or else i32[context], with each token's successor or the loss's `ignore_index`.
enum class Lengths {
  fixed,
  packed,  ///< Uneven. A pass takes the samples' tokens end to end.
  padded,  ///< Uneven. A pass gives each sample the room of the longest.
};

inline constexpr int32_t no_token = -1;

struct SampleSpec {
  std::vector<Field> fields;  ///< One input or more, then any targets.
  Lengths lengths = Lengths::fixed;

  bool is_uneven() const { return lengths != Lengths::fixed; }
  /// Whether samples of uneven length have a target for each token, as a chat does, and not one label.
  bool has_token_targets() const { return is_uneven() && has_target() && target() == input(); }

  std::span<const Field> inputs() const { return std::span(fields).first(target_index()); }
  std::span<const Field> targets() const { return std::span(fields).subspan(target_index()); }
  /// Of the first target, and so the number of inputs.
  size_t target_index() const;
  bool has_target() const { return fields.back().is_target; }
  bool has_named_inputs() const { return fields.front().name != default_input_name || target_index() > 1; }

  /// The first input.
  const TensorType& input() const { return fields.front().type; }
  /// The first target. There must be one.
  const TensorType& target() const;
  /// How many terms a sample adds to a mean loss: one for each element of its target, or one if it has none.
  int64_t target_elements() const { return has_target() ? target().elements() : 1; }
  size_t bytes() const;

  /// Whether an input is what `data.augment` takes for an image: the only input, or among several one with the three
  /// axes of [channels, height, width]. Ids never are.
  bool is_image(size_t field) const;

  bool operator==(const SampleSpec&) const = default;
};

/// The usual sample. `ids` is the input's.
SampleSpec input_and_target(TensorType input, TensorType target, int64_t ids = 0);

/// Memory for one sample: a buffer for each field, of its size and aligned for its type. A field whose buffer is empty
/// is not read, so targets can be read without decoding an image.
using SampleBuffers = std::span<const std::span<std::byte>>;

/// A field's memory as the floats, bytes or ids that it holds.
template <typename T>
std::span<T> elements_of(std::span<std::byte> bytes) {
  return {reinterpret_cast<T*>(bytes.data()), bytes.size() / sizeof(T)};
}

template <typename T>
std::span<const T> elements_of(std::span<const std::byte> bytes) {
  return {reinterpret_cast<const T*>(bytes.data()), bytes.size() / sizeof(T)};
}

/// Memory for several samples: a row-major array for each field.
class SampleArrays {
 public:
  SampleArrays() = default;
  SampleArrays(const SampleSpec& spec, int64_t samples);

  size_t fields() const { return arrays_.size(); }
  std::span<std::byte> rows(size_t field, int64_t first, int64_t count);
  std::span<const std::byte> rows(size_t field, int64_t first, int64_t count) const;
  /// To read a sample into. The list is valid until this thread asks for another.
  SampleBuffers sample(int64_t row);

 private:
  struct Array {
    size_t sample_bytes = 0;
    std::vector<std::byte> bytes;
  };

  std::vector<Array> arrays_;
};

}  // namespace lockstep
