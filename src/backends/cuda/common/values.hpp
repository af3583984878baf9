#pragma once

// Tensors whose precision a kernel learns when it runs. All its threads take the same branch, and memory is what
// limits, so one kernel serves every mix of fp32 and bf16. It computes in fp32.

#include <cstdint>

#include "lockstep/core/float16.hpp"
#include "lockstep/core/precision.hpp"

namespace lockstep::cuda {

struct Values {
  const void* data = nullptr;
  Precision precision = Precision::fp32;

  LOCKSTEP_HOST_DEVICE explicit operator bool() const { return data != nullptr; }
  LOCKSTEP_HOST_DEVICE float operator[](int64_t index) const {
    if (precision == Precision::bf16) return to_float(static_cast<const Bf16*>(data)[index]);
    return static_cast<const float*>(data)[index];
  }
};

/// A weight, which may also lie in fp16 if it is frozen.
struct StoredValues {
  Values values;

  LOCKSTEP_HOST_DEVICE float operator[](int64_t index) const {
    if (values.precision == Precision::fp16) return from_f16(static_cast<const uint16_t*>(values.data)[index]);
    return values[index];
  }
};

struct Results {
  void* data = nullptr;
  Precision precision = Precision::fp32;

  LOCKSTEP_HOST_DEVICE explicit operator bool() const { return data != nullptr; }
  LOCKSTEP_HOST_DEVICE void set(int64_t index, float value) const {
    if (precision == Precision::bf16) {
      static_cast<Bf16*>(data)[index] = to_bf16(value);
    } else {
      static_cast<float*>(data)[index] = value;
    }
  }
  Values values() const { return {data, precision}; }
};

/// An output that takes sums over a micro-batch, and may hold those over the step's earlier ones.
struct Sums {
  float* data = nullptr;
  bool accumulates = false;

  LOCKSTEP_HOST_DEVICE void put(int64_t index, float sum) const { data[index] = accumulates ? data[index] + sum : sum; }
};

}  // namespace lockstep::cuda
