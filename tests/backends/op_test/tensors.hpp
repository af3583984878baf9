#pragma once

#include <limits>
#include <map>
#include <vector>

#include "lockstep/core/host_tensor.hpp"
#include "lockstep/ops/step_records.hpp"

namespace lockstep::test {

inline constexpr float infinity = std::numeric_limits<float>::infinity();
inline constexpr float not_a_number = std::numeric_limits<float>::quiet_NaN();

/// `values` must fill the type exactly.
HostTensor tensor_of(const TensorType& type, std::span<const std::byte> values);

inline HostTensor floats(const Shape& shape, const std::vector<float>& values) {
  return tensor_of({.shape = shape}, std::as_bytes(std::span(values)));
}
inline HostTensor doubles(const std::vector<double>& values) {
  return tensor_of({.shape = {std::ssize(values)}, .dtype = DType::f64}, std::as_bytes(std::span(values)));
}
inline HostTensor labels(const Shape& shape, const std::vector<int32_t>& values) {
  return tensor_of({.shape = shape, .dtype = DType::i32}, std::as_bytes(std::span(values)));
}
inline HostTensor integers(const std::vector<int64_t>& values) {
  return tensor_of({.shape = {std::ssize(values)}, .dtype = DType::i64}, std::as_bytes(std::span(values)));
}
template <typename Record>
HostTensor record(const Record& value) {
  return tensor_of(ops::record_type<Record>(), std::as_bytes(std::span(&value, 1)));
}
template <typename Record>
HostTensor records(const std::vector<Record>& values) {
  return tensor_of(ops::records_type<Record>(std::ssize(values)), std::as_bytes(std::span(values)));
}

/// `tensor` with other floats at some indices.
HostTensor with(HostTensor tensor, const std::map<size_t, float>& changes);

/// Makes the same tensors on every run, and no two alike.
class RandomTensors {
 public:
  HostTensor uniform(const Shape& shape, float low = -1, float high = 1);
  /// Only -1, 0 and 1, so that most windows and rows hold a tie.
  HostTensor ties(const Shape& shape);
  /// No value is within 1/32 of another or of 0, so that a finite difference crosses no kink.
  HostTensor spaced(const Shape& shape);
  HostTensor classes(const Shape& shape, int64_t count);
  HostTensor keys(int64_t count);
  /// Uniform within the segments, and 0 between them.
  HostTensor flat(std::span<const ops::Segment> segments, float low = -1, float high = 1);

 private:
  uint64_t next_key();

  uint64_t made_ = 0;
};

}  // namespace lockstep::test
