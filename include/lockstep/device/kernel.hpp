#pragma once

#include <algorithm>
#include <functional>
#include <map>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "lockstep/core/error.hpp"
#include "lockstep/core/precision.hpp"
#include "lockstep/device/stream.hpp"
#include "lockstep/graph/op.hpp"
#include "lockstep/ops/pointwise.hpp"

namespace lockstep {

/// An op with all its shapes, none of which is empty.
struct KernelRequest {
  const Op* op = nullptr;
  std::vector<TensorType> inputs;
  std::vector<TensorType> outputs;
  std::vector<Layout> input_layouts;        ///< As they are. A kernel that asks for others costs a reorder.
  std::vector<Precision> input_precisions;  ///< Likewise.
  /// The frozen weights that lie in 16 bits, by input. Above they pass for fp32, so that no kernel chooses otherwise
  /// for them. One that asks for the `stored_precision` reads them in place, and any other gets a copy for its one
  /// launch.
  std::map<size_t, Precision> narrow_weights;
  /// The back end's own. With bf16, a product takes its factors in it, and any kernel may give its results in it.
  Precision precision = Precision::fp32;
  /// Functions that the kernel applies in turn to output 0, as `ops::Pointwise` would. Their operands are the last of
  /// `inputs`. It is empty unless `Backend::takes_epilogue` has agreed to it.
  std::vector<ops::PointwiseFunction> epilogue;
  /// The last of `outputs` is not the op's, but the `ops::BiasGradient` over the last axis of output 0, after the
  /// epilogue. It is false unless `Backend::sums_rows` has agreed to it.
  bool sums_rows = false;
  /// The kinds of the ops that read output 0, or none if the caller wants it. Rounding it pays only for some.
  std::vector<std::string_view> readers;

  /// The outputs that the caller would rather have added to what their memory holds, as gradients are over
  /// micro-batches. One that the kernel leaves out of its own list costs a pass.
  std::set<size_t> accumulated;

  Precision stored_precision(size_t input) const {
    return narrow_weights.contains(input) ? narrow_weights.at(input) : input_precisions.at(input);
  }
  std::set<size_t> accumulated_from(size_t output) const {
    return {accumulated.lower_bound(output), accumulated.end()};
  }
  /// The count of the op's own inputs, and so the index of the epilogue's first operand.
  size_t op_inputs() const { return inputs.size() - std::ranges::count_if(epilogue, ops::takes_operand); }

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
  /// Likewise. Those past the end are fp32.
  std::vector<Precision> input_precisions;
  std::vector<Precision> output_precisions;
  /// Scratch memory, which holds anything at the start of a launch.
  size_t workspace_bytes = 0;
  /// One output may be given input 0's memory.
  bool may_overwrite_input = false;
  size_t overwriting_output = 0;
  /// Those of the request's `accumulated` outputs that it adds to. They are row-major and fp32.
  std::set<size_t> accumulated;
  /// It gets one more output than its request has, and writes output 0 there too, in bf16. That saves the reorder
  /// which some reader would need.
  bool gives_bf16_copy = false;
  /// Why this is not the back end's fast kernel for the op, if it is not. The run tells its user.
  std::string slow_path;
  /// Queues the work. It neither allocates nor waits, and writes nothing past the ends of its outputs. The same
  /// inputs give the same bits.
  std::function<void(Stream&, const KernelArguments&)> launch;

  Layout input_layout(size_t i) const { return i < input_layouts.size() ? input_layouts[i] : Layout::row_major; }
  Layout output_layout(size_t i) const { return i < output_layouts.size() ? output_layouts[i] : Layout::row_major; }
  Precision input_precision(size_t i) const {
    return i < input_precisions.size() ? input_precisions[i] : Precision::fp32;
  }
  Precision output_precision(size_t i) const {
    return i < output_precisions.size() ? output_precisions[i] : Precision::fp32;
  }
};

}  // namespace lockstep
