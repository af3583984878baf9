#pragma once

#include <cstdint>
#include <utility>
#include <vector>

#include "lockstep/ops/tensor.hpp"

namespace lockstep::aten {

/// A tensor of 64-bit integers, which wrap as PyTorch's do. It is held as four i32 tensors of 16 bits each.
class WideInteger {
 public:
  explicit WideInteger(ops::Tensor narrow);
  WideInteger(Graph& graph, int64_t number);

  WideInteger operator+(const WideInteger& other) const;
  WideInteger operator-(const WideInteger& other) const;
  WideInteger operator*(const WideInteger& other) const;
  WideInteger bitwise(ops::Tensor (*function)(ops::Operand, ops::Operand), const WideInteger& other) const;
  /// By 0 to 63 bits. The sign stays.
  WideInteger operator>>(int64_t bits) const;
  /// As Python's `%`, for a positive modulus.
  ops::Tensor remainder(int32_t modulus) const;

  /// The lowest 32 bits.
  ops::Tensor narrow() const;
  /// Where those are not the whole value.
  ops::Tensor overflows() const;

 private:
  explicit WideInteger(std::vector<ops::Tensor> digits) : digits_(std::move(digits)) {}
  /// Of four columns of any sign and size.
  static WideInteger carried(std::vector<ops::Tensor> columns);
  ops::Tensor is_negative() const;

  std::vector<ops::Tensor> digits_;  ///< The lowest first, in two's complement.
};

}  // namespace lockstep::aten
