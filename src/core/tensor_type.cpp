#include "lockstep/core/tensor_type.hpp"

#include <array>

#include "lockstep/core/error.hpp"

namespace lockstep {
namespace {

// Far past any memory, and low enough that sums of byte counts cannot wrap.
constexpr int64_t max_elements = int64_t{1} << 48;

std::string list_dimensions(const Shape& shape, bool first_is_batch) {
  std::string text = "[";
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if (axis > 0) text += ", ";
    text += axis == 0 && first_is_batch ? "batch" : std::to_string(shape[axis]);
  }
  return text + "]";
}

}  // namespace

size_t size_of(DType dtype) { return std::array<size_t, 6>{4, 8, 4, 8, 1, 1}.at(static_cast<size_t>(dtype)); }

std::string_view name_of(DType dtype) {
  return std::array{"f32", "f64", "i32", "i64", "u8", "bool"}.at(static_cast<size_t>(dtype));
}

int64_t element_count(const Shape& shape) {
  int64_t count = 1;
  for (const int64_t dimension : shape) {
    if (dimension < 0 || __builtin_mul_overflow(count, dimension, &count) || count > max_elements) {
      refuse("a tensor of shape {} could not fit in any memory", to_string(shape));
    }
  }
  return count;
}

Shape batched(int64_t first, const Shape& shape) {
  Shape result{first};
  for (const int64_t dimension : shape) result.push_back(dimension);
  return result;
}

std::string to_string(const Shape& shape) { return list_dimensions(shape, false); }

std::string to_batch_string(const Shape& shape) { return list_dimensions(shape, true); }

std::string to_string(const TensorType& type) { return std::string(name_of(type.dtype)) + to_string(type.shape); }

}  // namespace lockstep
