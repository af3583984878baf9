#pragma once

#include <functional>
#include <vector>

#include "lockstep/core/error.hpp"
#include "lockstep/device/stream.hpp"
#include "lockstep/graph/op.hpp"

namespace lockstep {

/// An op with all its shapes, none of which is empty.
struct KernelRequest {
  const Op* op = nullptr;
  std::vector<TensorType> inputs;
  std::vector<TensorType> outputs;
  std::vector<Layout> input_layouts;  ///< As they are. A kernel that asks for others costs a reorder.

  template <typename ConcreteOp>
  const ConcreteOp& op_as() const {
    expect(op->kind() == ConcreteOp::name, "a kernel is prepared for its own op");
    return static_cast<const ConcreteOp&>(*op);
  }
};

/// Addresses on the device. An output that its op aliases to an input has that input's address.
struct KernelArguments {
  std::vector<void*> inputs;
  std::vector<void*> outputs;
  void* workspace = nullptr;

  template <typename T = float>
  const T* input(size_t index) const {
    return static_cast<const T*>(inputs[index]);
  }
  template <typename T = float>
  T* output(size_t index) const {
    return static_cast<T*>(outputs[index]);
  }
};

/// An op made ready to run. It refers to neither its request nor its op, and must not outlive its back end.
struct Kernel {
  /// The layouts that it needs and gives. Those past the end of a list are row-major.
  std::vector<Layout> input_layouts;
  std::vector<Layout> output_layouts;
  /// Scratch memory, which holds anything at the start of a launch.
  size_t workspace_bytes = 0;
  /// Output 0 may be given input 0's memory.
  bool may_overwrite_input = false;
  /// Queues the work. It neither allocates nor waits, and writes nothing past the ends of its outputs. The same
  /// inputs give the same bits.
  std::function<void(Stream&, const KernelArguments&)> launch;
};

}  // namespace lockstep
