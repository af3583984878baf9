#pragma once

#include <vector>

#include "data/arrays/element_type.hpp"
#include "lockstep/core/error.hpp"
#include "lockstep/core/tensor_type.hpp"
#include "lockstep/io/file_content.hpp"

namespace lockstep {

/// What a file claims about itself.
struct ArrayHeader {
  size_t bytes = 0;  ///< The elements follow. No more than the file has.
  ElementType element;
  Shape shape;
  bool column_major = false;
};

/// A file that holds one array, whose first axis is samples. Elements keep their own type until they are read.
class Array {
 public:
  /// Refuses a header that does not account for exactly the rest of the file, and an array without elements.
  Array(FileContent file, ArrayHeader header);

  const FileContent& file() const { return file_; }
  const ArrayHeader& header() const { return header_; }
  int64_t samples() const { return header_.shape.front(); }
  bool holds_bytes() const { return header_.element.code == "u1"; }
  /// Ids and labels must be smaller: they become 32-bit integers, and in float32 a larger one may have been rounded.
  double id_limit() const { return header_.element.code == "f4" ? 0x1p24 : 0x1p31; }
  /// A sample that is one number has the shape [1].
  Shape sample_shape() const;
  /// Hashes the type, the shape and the elements, chained to `seed`.
  uint64_t fingerprint(uint64_t seed) const;
  /// Adds its parts, if it is so large that `fingerprint` leaves some elements out.
  void list_parts(std::vector<ContentPart>& parts) const;
  /// Hashes a sample, or of a large one the middle, chained to `seed`. The array must be row-major.
  uint64_t quick_hash(int64_t sample, uint64_t seed) const;

  /// Fills `into` in row-major order.
  void read(int64_t sample, std::span<float> into) const;
  void read(int64_t sample, std::span<double> into) const;
  /// Likewise, for an array whose elements are one byte each.
  void read_bytes(int64_t sample, std::span<std::byte> into) const;

 private:
  struct Axis {
    size_t length;
    size_t stride;  ///< In bytes.
  };

  void check_size() const;
  template <typename Value>
  void gather(const std::byte* first, std::span<const Axis> axes, std::span<Value> into) const;

  FileContent file_;
  ArrayHeader header_;
  std::span<const std::byte> elements_;
  /// Samples first. The other axes of a row-major array are merged into one.
  std::vector<Axis> axes_;
};

/// Below its `id_limit`, and among the first samples that have `elements` together, so that a large file is not
/// read through.
double largest_value(const Array& array, int64_t elements);

/// Refuses an array with values so far from 0 that float32 loses the differences between them, as with timestamps.
/// It looks at a few hundred samples.
void check_fits_floats(const Array& array);

/// For a file that is not in `format`: says what it looks like instead, and what to do.
[[noreturn]] void refuse_as_foreign(const FileContent& file, std::string_view format);

[[noreturn]] void refuse_cut_header(const FileContent& file);

}  // namespace lockstep
