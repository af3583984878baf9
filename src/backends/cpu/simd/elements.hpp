#pragma once

#include "lockstep/device/kernel.hpp"

namespace lockstep::cpu {

struct F16 {
  uint16_t bits;
};

/// Floats in either precision. A kernel that waits for memory anyway can afford to ask which at every vector, and so
/// is compiled once for any mix of precisions. Only `convert` and the products in fp32 read fp16.
struct Elements {
  const float* fp32() const { return static_cast<const float*>(data); }
  float operator[](int64_t index) const {
    return precision == Precision::bf16 ? to_float(static_cast<const Bf16*>(data)[index]) : fp32()[index];
  }
  int64_t bytes_of(int64_t count) const { return count * (precision == Precision::fp32 ? 4 : 2); }
  Elements from(int64_t index) const { return {static_cast<std::byte*>(data) + bytes_of(index), precision}; }

  void* data = nullptr;
  Precision precision = Precision::fp32;
};

/// One of a kernel's inputs, taken in the precision that it has.
struct Input {
  Input(const KernelRequest& request, size_t input) : index(input), precision(request.input_precisions.at(input)) {}
  Elements in(const KernelArguments& arguments) const { return {arguments.inputs[index], precision}; }

  size_t index;
  Precision precision;
};

}  // namespace lockstep::cpu
