#include "aten/integers/wide_integer.hpp"

#include <algorithm>
#include <bit>

#include "lockstep/ops/math/functions.hpp"

namespace lockstep::aten {
namespace {

constexpr int digit_count = 4;
constexpr int digit_bits = 16;
constexpr int digit_base = 1 << digit_bits;

ops::Tensor bits_of(ops::Tensor x, int first, int count) {
  return bitwise_and(first == 0 ? x : floor_divide(x, 1 << first), (1 << count) - 1);
}

ops::Tensor low_digit(ops::Tensor x) { return bits_of(x, 0, digit_bits); }
ops::Tensor high_digit(ops::Tensor x) { return bits_of(x, digit_bits, digit_bits); }
ops::Tensor sign_digit(ops::Tensor is_negative) { return where(is_negative, digit_base - 1, 0); }

}  // namespace

WideInteger::WideInteger(ops::Tensor narrow) {
  narrow = cast(narrow, DType::i32);
  const ops::Tensor sign = sign_digit(narrow < 0);
  digits_ = {low_digit(narrow), high_digit(narrow), sign, sign};
}

WideInteger::WideInteger(Graph& graph, int64_t number) {
  for (int i = 0; i < digit_count; ++i) {
    const auto digit = static_cast<uint16_t>(number >> (i * digit_bits));
    digits_.push_back(ops::full(graph, {}, digit, DType::i32));
  }
}

WideInteger WideInteger::carried(std::vector<ops::Tensor> columns) {
  for (int i = 0; i < digit_count; ++i) {
    if (i + 1 < digit_count) columns[i + 1] = columns[i + 1] + floor_divide(columns[i], digit_base);
    columns[i] = low_digit(columns[i]);
  }
  return WideInteger(std::move(columns));
}

WideInteger WideInteger::bitwise(ops::Tensor (*function)(ops::Operand, ops::Operand), const WideInteger& other) const {
  std::vector<ops::Tensor> digits = digits_;
  for (int i = 0; i < digit_count; ++i) digits[i] = function(digits[i], other.digits_[i]);
  return WideInteger(std::move(digits));
}

WideInteger WideInteger::operator+(const WideInteger& other) const {
  return carried(bitwise(ops::operator+, other).digits_);
}

WideInteger WideInteger::operator-(const WideInteger& other) const {
  return carried(bitwise(ops::operator-, other).digits_);
}

WideInteger WideInteger::operator*(const WideInteger& other) const {
  std::vector<ops::Tensor> columns(digit_count, ops::full(digits_[0].graph(), {}, 0, DType::i32));
  for (int i = 0; i < digit_count; ++i) {
    for (int j = 0; i + j < digit_count; ++j) {
      // It may wrap, but keeps all its 32 bits.
      const ops::Tensor product = digits_[i] * other.digits_[j];
      columns[i + j] = columns[i + j] + low_digit(product);
      if (i + j + 1 < digit_count) columns[i + j + 1] = columns[i + j + 1] + high_digit(product);
    }
  }
  return carried(std::move(columns));
}

WideInteger WideInteger::operator>>(int64_t bits) const {
  std::vector<ops::Tensor> digits(digits_.begin() + (bits / digit_bits), digits_.end());
  digits.resize(digit_count + 1, sign_digit(is_negative()));
  for (int i = 0; i < digit_count; ++i) {
    digits[i] = bits_of(digits[i] + (digits[i + 1] * digit_base), static_cast<int>(bits % digit_bits), digit_bits);
  }
  digits.pop_back();
  return WideInteger(std::move(digits));
}

// Horner's rule, by as many bits at a time as fit beside the modulus. The sign stands for all higher bits.
ops::Tensor WideInteger::remainder(int32_t modulus) const {
  const unsigned spare = std::countl_zero(static_cast<uint32_t>(modulus)) - 1;
  const int step = std::max(static_cast<int>(std::bit_floor(spare)), 1);
  ops::Tensor rest = where(is_negative(), modulus - 1, 0);
  for (int first = (digit_count * digit_bits) - step; first >= 0; first -= step) {
    const ops::Tensor next = bits_of(digits_[first / digit_bits], first % digit_bits, step);
    // With the modulus taken off, even a step of one bit beside 31 fits.
    const ops::Tensor grown = ((rest * (1 << step)) - modulus) + next;
    rest = ops::remainder(grown, modulus);
  }
  return rest;
}

ops::Tensor WideInteger::is_negative() const { return digits_.back() >= digit_base / 2; }

ops::Tensor WideInteger::narrow() const { return digits_[0] + (digits_[1] * digit_base); }

ops::Tensor WideInteger::overflows() const {
  const ops::Tensor sign = sign_digit(digits_[1] >= digit_base / 2);
  return logical_or(digits_[2] != sign, digits_[3] != sign);
}

}  // namespace lockstep::aten
