#pragma once

// What the CPU's and CUDA's kernels of the primitives work out alike before they run. A plan's `kernel` states the
// layouts and precisions, and lacks only its launch.

#include <array>
#include <cstdint>
#include <vector>

#include "lockstep/device/kernel.hpp"
#include "lockstep/device/strided_view.hpp"
#include "lockstep/ops/elementwise.hpp"
#include "lockstep/ops/primitives.hpp"

namespace lockstep {

/// For output 0: bf16 if all its readers are products that would round it anyway.
Precision precision_for_readers(const KernelRequest& request);

/// An instruction on registers of 32 bits, each of which holds a float or an integer.
struct RegisterInstruction {
  ops::ScalarOp op;
  bool reads_floats;  ///< Of its last operand.
  uint8_t result;     ///< It may be one of the operands.
  /// For an `input`, the first is the input's index.
  std::array<uint8_t, 3> operands;
  DType dtype;
  uint32_t immediate;
};

struct ElementwisePlan {
  struct Input {
    StridedView view;      ///< In the order of the outputs' memory.
    size_t element_bytes;  ///< 4, or 2 for bf16, or 1 for a bool or a byte.
  };
  struct Output {
    uint8_t source;  ///< The register that holds it after the last instruction.
    size_t element_bytes;
  };

  /// Output 0 may be input 0's memory.
  explicit ElementwisePlan(const KernelRequest& request);

  Kernel kernel;
  int64_t count;
  std::vector<Input> inputs;
  std::vector<Output> outputs;
  std::vector<RegisterInstruction> instructions;
  size_t registers = 0;
};

/// A copy between a dense tensor and a view of another: from the view, but for a pad, which writes to it.
struct CopyPlan {
  static CopyPlan of_permute(const KernelRequest& request);
  static CopyPlan of_slice(const KernelRequest& request);
  static CopyPlan of_pad(const KernelRequest& request);

  Kernel kernel;
  StridedView view;
  size_t element_bytes;
};

/// Of a gather or a scatter, between a table [outer, size, inner] and its selected entries [outer, count, inner].
struct IndexShape {
  IndexShape(const Shape& table, const Shape& index, size_t axis);

  /// Where the index of entry [o, c, i] is.
  constexpr int64_t index_of(int64_t o, int64_t c, int64_t i) const {
    return ((((index_outer == 1 ? 0 : o) * count) + c) * index_inner) + (index_inner == 1 ? 0 : i);
  }
  constexpr bool is_in_range(int64_t position) const { return position >= 0 && position < size; }

  int64_t outer;
  int64_t size;
  int64_t inner;
  int64_t count;
  int64_t index_outer;  ///< `outer` or 1.
  int64_t index_inner;  ///< `inner` or 1.
};

}  // namespace lockstep
