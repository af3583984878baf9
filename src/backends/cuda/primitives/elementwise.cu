// Each thread interprets the program for a few neighbouring elements, and all threads take the same branches. The
// program's registers are in shared memory: an array that is indexed at run time would else be put in local memory.

#include "backends/cuda/call.hpp"
#include "backends/cuda/common/quad.cuh"
#include "backends/cuda/kernels.hpp"
#include "backends/cuda/primitives/scalar_ops.cuh"
#include "backends/cuda/primitives/views.cuh"

namespace lockstep::cuda {
namespace {

// A thread's registers. That is enough for any program with one element, and for nearly any with four.
constexpr int words_per_thread = ops::ScalarProgram::max_instructions;

template <int Count>
struct alignas(Count * sizeof(uint32_t)) Words {
  uint32_t lanes[Count];
};

template <typename Index>
struct DeviceProgram {
  struct Input {
    DeviceView<Index> view;
    const void* tensor;
    size_t element_bytes;
    bool is_contiguous;
    bool keeps_quads;  ///< Each quad of the output lies within one run along the view's last axis.
  };
  struct Output {
    void* tensor;
    size_t element_bytes;
    uint8_t source;
  };

  Input inputs[ops::ScalarProgram::max_inputs];
  Output outputs[ops::ScalarProgram::max_outputs];
  RegisterInstruction instructions[ops::ScalarProgram::max_instructions];
  int output_count;
  int instruction_count;
  int64_t elements;
};

template <int Count, typename Element, typename Input>
__device__ Words<Count> load_elements(const Input& input, const Quad& quad) {
  const auto* tensor = static_cast<const Element*>(input.tensor);
  constexpr uint32_t shift = sizeof(Element) == sizeof(Bf16) ? 16 : 0;
  Words<Count> words{};
  if (Count == quad_lanes && input.is_contiguous) {
    const Lanes<Element> elements = quad.load(tensor);
    for (int lane = 0; lane < Count; ++lane) words.lanes[lane] = uint32_t{elements[lane]} << shift;
    return words;
  }
  int64_t offset = 0;
  for (int lane = 0; lane < Count; ++lane) {
    if (!quad.has(lane)) continue;
    offset = lane > 0 && input.keeps_quads ? offset + input.view.strides[0] : input.view.offset_of(quad.first + lane);
    words.lanes[lane] = uint32_t{tensor[offset]} << shift;
  }
  return words;
}

template <int Count, typename Input>
__device__ Words<Count> load_input(const Input& input, const Quad& quad) {
  if (input.element_bytes == 4) return load_elements<Count, uint32_t>(input, quad);
  if (input.element_bytes == 2) return load_elements<Count, uint16_t>(input, quad);
  return load_elements<Count, uint8_t>(input, quad);
}

template <typename Element, int Count>
__device__ void store_elements(void* tensor, const Quad& quad, const Words<Count> words) {
  Lanes<Element> elements{};
  for (int lane = 0; lane < Count; ++lane) {
    const uint32_t word = words.lanes[lane];
    elements[lane] = static_cast<Element>(sizeof(Element) == sizeof(Bf16) ? to_bf16(float_of_bits(word)).bits : word);
  }
  if constexpr (Count == 1) {
    static_cast<Element*>(tensor)[quad.first] = elements[0];
  } else {
    quad.store(static_cast<Element*>(tensor), elements);
  }
}

// `registers` is this thread's first. Its others follow a block's worth apart, so that a warp's are in different banks.
template <int Count, typename Index>
__device__ __forceinline__ Words<Count> evaluate(const DeviceProgram<Index>& program,
                                                 const RegisterInstruction& instruction, const Words<Count>* registers,
                                                 const Quad& quad) {
  if (instruction.op == ops::ScalarOp::input) return load_input<Count>(program.inputs[instruction.operands[0]], quad);
  Words<Count> result;
  if (instruction.op == ops::ScalarOp::constant) {
    for (uint32_t& lane : result.lanes) lane = instruction.immediate;
    return result;
  }
  const auto operand = [&](size_t which) { return registers[instruction.operands[which] * block_threads]; };
  const Words<Count> a = operand(0);
  const Words<Count> b = ops::arity(instruction.op) > 1 ? operand(1) : a;
  if (instruction.op == ops::ScalarOp::where) {
    const Words<Count> c = operand(2);
    for (int lane = 0; lane < Count; ++lane) result.lanes[lane] = a.lanes[lane] != 0 ? b.lanes[lane] : c.lanes[lane];
  } else if (instruction.reads_floats) {
    with_float_function(instruction, [&](auto function) {
      for (int lane = 0; lane < Count; ++lane) {
        result.lanes[lane] = word_of(function(float_of_bits(a.lanes[lane]), float_of_bits(b.lanes[lane])));
      }
    });
  } else {
    with_integer_function(instruction, [&](auto function) {
      for (int lane = 0; lane < Count; ++lane) result.lanes[lane] = word_of(function(a.lanes[lane], b.lanes[lane]));
    });
  }
  return result;
}

template <int Count, typename Index>
__global__ void __launch_bounds__(block_threads) interpret(const __grid_constant__ DeviceProgram<Index> program) {
  __shared__ Words<Count> of_block[words_per_thread / Count * block_threads];
  Words<Count>* registers = of_block + threadIdx.x;
  for (int64_t first = grid_thread() * Count; first < program.elements; first += grid_threads() * Count) {
    const Quad quad{first, {first, program.elements}};
    for (int i = 0; i < program.instruction_count; ++i) {
      const RegisterInstruction& instruction = program.instructions[i];
      registers[instruction.result * block_threads] = evaluate(program, instruction, registers, quad);
    }
    for (int i = 0; i < program.output_count; ++i) {
      const auto& output = program.outputs[i];
      const Words<Count> words = registers[output.source * block_threads];
      if (output.element_bytes == 4) store_elements<uint32_t>(output.tensor, quad, words);
      if (output.element_bytes == 2) store_elements<uint16_t>(output.tensor, quad, words);
      if (output.element_bytes == 1) store_elements<uint8_t>(output.tensor, quad, words);
    }
  }
}

template <int Count, typename Index>
Kernel interpreter_for(const ElementwisePlan& plan) {
  DeviceProgram<Index> program{};
  program.elements = plan.count;
  for (size_t i = 0; i < plan.inputs.size(); ++i) {
    const StridedView& view = plan.inputs[i].view;
    program.inputs[i].view = DeviceView<Index>(view);
    program.inputs[i].element_bytes = plan.inputs[i].element_bytes;
    program.inputs[i].is_contiguous = view.is_contiguous();
    program.inputs[i].keeps_quads = view.axes.back().size % quad_lanes == 0;
  }
  for (const RegisterInstruction& next : plan.instructions) program.instructions[program.instruction_count++] = next;
  for (const ElementwisePlan::Output& output : plan.outputs) {
    program.outputs[program.output_count++] = {nullptr, output.element_bytes, output.source};
  }
  return with_launch(plan.kernel, [program](const Call& call) {
    DeviceProgram<Index> bound = program;
    for (size_t i = 0; i < call.arguments.inputs.size(); ++i) bound.inputs[i].tensor = call.input<void>(i);
    for (int i = 0; i < bound.output_count; ++i) bound.outputs[i].tensor = call.output<void>(i);
    launch(interpret<Count, Index>, blocks_for(divide_up<int64_t>(bound.elements, Count)), call.stream, bound);
  });
}

}  // namespace

Kernel prepare_elementwise(const KernelRequest& request, Context& /*context*/) {
  const ElementwisePlan plan(request);
  if (plan.count > INT32_MAX) return interpreter_for<1, int64_t>(plan);
  if (plan.registers * quad_lanes > words_per_thread) return interpreter_for<1, int32_t>(plan);
  return interpreter_for<quad_lanes, int32_t>(plan);
}

}  // namespace lockstep::cuda
