#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace lockstep {

/// A `boolean` is one byte, 0 or 1.
enum class DType { f32, f64, i32, i64, u8, boolean };

size_t size_of(DType dtype);
std::string_view name_of(DType dtype);

/// Logical dimensions in PyTorch's order, whatever the layout in memory.
using Shape = std::vector<int64_t>;

/// Refuses a count that could not be addressed.
int64_t element_count(const Shape& shape);
/// `shape` with `first` put in front.
Shape batched(int64_t first, const Shape& shape);
/// "[64, 7, 7]"
std::string to_string(const Shape& shape);
/// "[batch, 64, 7, 7]": for messages that hold at any batch size.
std::string to_batch_string(const Shape& shape);

/// How a tensor lies in memory. Only a 4-D one can be `channels_last`: its axis 1 then varies fastest.
enum class Layout { row_major, channels_last };

struct TensorType {
  Shape shape;
  DType dtype = DType::f32;

  int64_t elements() const { return element_count(shape); }
  size_t bytes() const { return static_cast<size_t>(elements()) * size_of(dtype); }
  bool operator==(const TensorType&) const = default;
};

/// "f32[64, 7, 7]"
std::string to_string(const TensorType& type);

template <typename Integer>
constexpr Integer divide_up(Integer value, Integer divisor) {
  return (value + divisor - 1) / divisor;
}

template <typename Integer>
constexpr Integer round_up(Integer value, Integer multiple) {
  return divide_up(value, multiple) * multiple;
}

}  // namespace lockstep
