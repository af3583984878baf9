#include "lockstep/device/primitive_plans.hpp"

#include <algorithm>
#include <bit>

namespace lockstep {
namespace {

size_t element_bytes_of(const TensorType& type, Precision precision) {
  return stored_bytes({.dtype = type.dtype}, precision);
}

// Only floats can be reordered, so a pass over any other whole tensor is row-major.
Layout elementwise_layout(const KernelRequest& request) {
  const auto allows = [&](const TensorType& type) {
    return type.dtype == DType::f32 || type.shape != request.outputs[0].shape;
  };
  const bool channels_last =
      request.outputs[0].shape.size() == 4 && std::ranges::count(request.input_layouts, Layout::channels_last) > 0 &&
      std::ranges::all_of(request.inputs, allows) && std::ranges::all_of(request.outputs, allows);
  return channels_last ? Layout::channels_last : Layout::row_major;
}

std::vector<StridedView::Axis> broadcast_to(const Shape& shape, std::vector<StridedView::Axis> axes) {
  axes.insert(axes.begin(), shape.size() - axes.size(), {1, 0});
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if (axes[axis].size == 1) axes[axis] = {shape[axis], 0};
  }
  return axes;
}

// The instructions' indices, with inputs and constants put off until they are needed, so that fewer hold a register.
std::vector<uint8_t> schedule(const ops::ScalarProgram& program) {
  std::vector<uint8_t> order;
  const auto place = [&](uint8_t index) {
    if (std::ranges::count(order, index) == 0) order.push_back(index);
  };
  for (size_t index = 0; index < program.instructions.size(); ++index) {
    const ops::Instruction& instruction = program.instructions[index];
    for (size_t i = 0; i < ops::arity(instruction.op); ++i) place(instruction.operands[i]);
    if (ops::arity(instruction.op) > 0) place(static_cast<uint8_t>(index));
  }
  for (const uint8_t output : program.outputs) place(output);
  return order;
}

uint32_t immediate_bits(const ops::Instruction& instruction) {
  if (instruction.dtype == DType::f32) return std::bit_cast<uint32_t>(static_cast<float>(instruction.immediate));
  return static_cast<uint32_t>(static_cast<int32_t>(instruction.immediate));
}

// Fills in the plan's instructions, and returns the register of each of the program's.
std::vector<uint8_t> allocate_registers(const ops::ScalarProgram& program, ElementwisePlan& plan) {
  std::vector<int> uses(program.instructions.size());
  for (const uint8_t output : program.outputs) ++uses[output];
  for (const ops::Instruction& instruction : program.instructions) {
    for (size_t i = 0; i < ops::arity(instruction.op); ++i) ++uses[instruction.operands[i]];
  }
  std::vector<uint8_t> register_of(uses.size());
  std::array<int, ops::ScalarProgram::max_instructions> uses_left{};  // By register.
  for (const uint8_t index : schedule(program)) {
    const ops::Instruction& from = program.instructions[index];
    RegisterInstruction to{
        .op = from.op, .operands = from.operands, .dtype = from.dtype, .immediate = immediate_bits(from)};
    for (size_t i = 0; i < ops::arity(from.op); ++i) {
      to.operands[i] = register_of[from.operands[i]];
      to.reads_floats = program.instructions[from.operands[i]].dtype == DType::f32;
      --uses_left[to.operands[i]];
    }
    to.result = register_of[index] = static_cast<uint8_t>(std::ranges::find(uses_left, 0) - uses_left.begin());
    uses_left.at(to.result) = uses[index];
    plan.registers = std::max<size_t>(plan.registers, to.result + 1);
    plan.instructions.push_back(to);
  }
  return register_of;
}

// It takes its input as it is, and keeps its precision.
CopyPlan copy_plan(const KernelRequest& request, Layout output, StridedView view) {
  const Precision precision = request.input_precisions[0];
  return {.kernel = {.input_layouts = {request.input_layouts[0]},
                     .output_layouts = {output},
                     .input_precisions = {precision},
                     .output_precisions = {precision}},
          .view = std::move(view),
          .element_bytes = element_bytes_of(request.inputs[0], precision)};
}

// `Op` is a slice or a pad.
template <typename Op>
CopyPlan slice_plan(const KernelRequest& request, const Shape& whole, const Shape& part) {
  const auto& op = request.op_as<Op>();
  const Layout layout = request.input_layouts[0];
  std::vector<StridedView::Axis> axes = axes_of(whole, layout);
  const int64_t stride = axes[op.axis].stride;
  axes[op.axis] = {part[op.axis], op.step * stride};
  return copy_plan(request, layout, StridedView(in_memory_order(axes, layout), op.begin * stride));
}

}  // namespace

Precision precision_for_readers(const KernelRequest& request) {
  const auto rounds = [](std::string_view op) {
    return op == ops::Matmul::name || op.starts_with("linear") || op.starts_with("conv2d");
  };
  const bool is_rounded = !request.readers.empty() && std::ranges::all_of(request.readers, rounds);
  return is_rounded && request.outputs[0].dtype == DType::f32 ? request.precision : Precision::fp32;
}

ElementwisePlan::ElementwisePlan(const KernelRequest& request) : count(request.outputs[0].elements()) {
  const auto& op = request.op_as<ops::Elementwise>();
  const Layout layout = elementwise_layout(request);
  kernel.output_layouts.assign(request.outputs.size(), layout);
  kernel.output_precisions = {precision_for_readers(request)};
  kernel.input_precisions = request.input_precisions;
  for (size_t i = 0; i < request.inputs.size(); ++i) {
    const TensorType& input = request.inputs[i];
    // A reorder is quicker than reading across a whole tensor's layout.
    kernel.input_layouts.push_back(input.shape == op.shape ? layout : request.input_layouts[i]);
    const std::vector axes = broadcast_to(op.shape, axes_of(input.shape, kernel.input_layouts[i]));
    inputs.push_back({StridedView(in_memory_order(axes, layout)), element_bytes_of(input, kernel.input_precision(i))});
  }
  const std::vector<uint8_t> register_of = allocate_registers(op.program, *this);
  for (size_t i = 0; i < request.outputs.size(); ++i) {
    outputs.push_back(
        {register_of[op.program.outputs[i]], element_bytes_of(request.outputs[i], kernel.output_precision(i))});
  }
  kernel.may_overwrite_input = !inputs.empty() && request.inputs[0] == request.outputs[0] &&
                               kernel.input_precision(0) == kernel.output_precision(0);
}

CopyPlan CopyPlan::of_permute(const KernelRequest& request) {
  const std::vector<StridedView::Axis> given = axes_of(request.inputs[0].shape, request.input_layouts[0]);
  std::vector<StridedView::Axis> axes;
  for (const size_t axis : request.op_as<ops::Permute>().axes) axes.push_back(given[axis]);
  return copy_plan(request, Layout::row_major, StridedView(axes));
}

CopyPlan CopyPlan::of_slice(const KernelRequest& request) {
  return slice_plan<ops::Slice>(request, request.inputs[0].shape, request.outputs[0].shape);
}

CopyPlan CopyPlan::of_pad(const KernelRequest& request) {
  return slice_plan<ops::Pad>(request, request.outputs[0].shape, request.inputs[0].shape);
}

IndexShape::IndexShape(const Shape& table, const Shape& index, size_t axis) {
  const ops::AxisSplit of_table = ops::split_at(table, axis);
  const ops::AxisSplit of_index = ops::split_at(index, axis);
  outer = of_table.outer;
  size = of_table.size;
  inner = of_table.inner;
  count = of_index.size;
  index_outer = of_index.outer;
  index_inner = of_index.inner;
}

}  // namespace lockstep
