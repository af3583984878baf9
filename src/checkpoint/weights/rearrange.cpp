#include "checkpoint/weights/rearrange.hpp"

#include <fmt/core.h>

#include <algorithm>

namespace lockstep {
namespace {

HostTensor with_columns(const HostTensor& given, const Indices& columns) {
  const int64_t rows = given.type.shape.front();
  const int64_t width = std::ssize(columns.in_file);
  HostTensor result = HostTensor::zeros(given.name, {.shape = {rows, width}});
  for (int64_t row = 0; row < rows; ++row) {
    for (int64_t column = 0; column < width; ++column) {
      const int64_t from = columns.in_file[column];
      if (from >= 0)
        result.values<float>()[(row * width) + column] = given.values<float>()[(row * columns.named) + from];
    }
  }
  return result;
}

HostTensor with_rows(const HostTensor& given, HostTensor result, const Indices& rows) {
  const int64_t count = result.type.shape.front();
  const int64_t width = result.type.elements() / count;
  for (int64_t row = 0; row < count; ++row) {
    const int64_t unnamed = row >= rows.named && row < given.type.shape.front() ? row : -1;
    const int64_t from = row < std::ssize(rows.in_file) ? rows.in_file[row] : unnamed;
    if (from < 0) continue;
    std::ranges::copy(given.values<float>().subspan(from * width, width),
                      result.values<float>().begin() + (row * width));
  }
  return result;
}

}  // namespace

bool has_only_new_rows(const Places& places) {
  return places.rows && std::ranges::count(places.rows->in_file, -1) == std::ssize(places.rows->in_file);
}

std::string rearrange(HostTensor& given, const HostTensor& wanted, const Places& places) {
  const Shape& shape = given.type.shape;
  if (given.type.dtype != DType::f32 || shape.size() != wanted.type.shape.size()) return "";
  if (places.columns) {
    if (shape.back() != places.columns->named) {
      return fmt::format("has {} inputs in the file, but columns.json gives {}", shape.back(), places.columns->named);
    }
    given = with_columns(given, *places.columns);
  }
  if (places.rows && std::equal(shape.begin() + 1, shape.end(), wanted.type.shape.begin() + 1)) {
    if (shape.front() < places.rows->named) {
      return fmt::format("is {} in the file, whose folder names {} rows", to_string(shape), places.rows->named);
    }
    given = with_rows(given, wanted, *places.rows);
  }
  if (places.negated) {
    for (float& value : given.values<float>()) value = -value;
  }
  return "";
}

}  // namespace lockstep
