// The program is interpreted a block of elements at a time. So each instruction is a loop over vectors in the
// first-level cache, and main memory is passed over once.

#include <algorithm>
#include <array>
#include <bit>
#include <cstring>

#include "backends/cpu/primitives/scalar_ops.hpp"
#include "backends/cpu/primitives/views.hpp"
#include "backends/cpu/threads.hpp"

namespace lockstep::cpu {
namespace {

constexpr int64_t register_elements = 512;

void load_words(const ElementwisePlan::Input& input, const void* tensor, int64_t begin, int64_t count, uint32_t* to) {
  if (input.element_bytes == 1) return read_view(input.view, static_cast<const uint8_t*>(tensor), begin, count, to);
  if (input.element_bytes == 4) return read_view(input.view, static_cast<const uint32_t*>(tensor), begin, count, to);
  read_view(input.view, static_cast<const uint16_t*>(tensor), begin, count, to);
#pragma omp simd
  for (int64_t i = 0; i < count; ++i) to[i] <<= 16U;
}

template <typename Element, typename Narrow>
void store_words(RegisterValues values, int64_t count, Element* to, Narrow narrow) {
  if (values.is_uniform) {
    std::fill_n(to, count, narrow(*values.words));
    return;
  }
#pragma omp simd
  for (int64_t i = 0; i < count; ++i) to[i] = narrow(values.words[i]);
}

void store_output(size_t element_bytes, RegisterValues values, int64_t begin, int64_t count, void* tensor) {
  if (element_bytes == 1) {
    store_words(values, count, static_cast<uint8_t*>(tensor) + begin,
                [](uint32_t word) { return static_cast<uint8_t>(word); });
  } else if (element_bytes == 2) {
    store_words(values, count, static_cast<uint16_t*>(tensor) + begin,
                [](uint32_t word) { return to_bf16(std::bit_cast<float>(word)).bits; });
  } else if (values.is_uniform) {
    std::fill_n(static_cast<uint32_t*>(tensor) + begin, count, *values.words);
  } else {
    std::memmove(static_cast<uint32_t*>(tensor) + begin, values.words, count * sizeof(uint32_t));
  }
}

class Interpreter {
 public:
  Interpreter(const ElementwisePlan& plan, const KernelArguments& arguments) : plan_(plan), arguments_(arguments) {}

  void run_block(int64_t begin, int64_t count) {
    for (const RegisterInstruction& instruction : plan_.instructions) {
      values_[instruction.result] =
          ops::arity(instruction.op) == 0 ? load(instruction, begin, count) : compute(instruction, count);
    }
    // Output 0 comes last, since it may overwrite an input that a register refers to.
    for (size_t i = plan_.outputs.size(); i-- > 0;) {
      store_output(plan_.outputs[i].element_bytes, values_[plan_.outputs[i].source], begin, count,
                   arguments_.outputs[i]);
    }
  }

 private:
  struct Register {
    alignas(64) std::array<uint32_t, widest_vector> uniform;
    std::array<uint32_t, register_elements> varying;
  };

  RegisterValues load(const RegisterInstruction& instruction, int64_t begin, int64_t count) {
    Register& result = registers_[instruction.result];
    uint32_t scalar = instruction.immediate;
    if (instruction.op == ops::ScalarOp::input) {
      const ElementwisePlan::Input& input = plan_.inputs[instruction.operands[0]];
      const uint32_t* tensor = arguments_.input<uint32_t>(instruction.operands[0]);
      if (input.view.is_contiguous() && input.element_bytes == 4 && count % widest_vector == 0) {
        return {tensor + begin, false};
      }
      if (!input.view.is_scalar()) {
        load_words(input, tensor, begin, count, result.varying.data());
        std::fill(result.varying.begin() + count, result.varying.begin() + round_up(count, widest_vector), 0);
        return {result.varying.data(), false};
      }
      load_words(input, tensor, 0, 1, &scalar);
    }
    result.uniform.fill(scalar);
    return {result.uniform.data(), true};
  }

  RegisterValues compute(const RegisterInstruction& instruction, int64_t count) {
    std::array<RegisterValues, 3> operands;
    for (size_t i = 0; i < ops::arity(instruction.op); ++i) operands[i] = values_[instruction.operands[i]];
    const bool is_uniform = std::ranges::all_of(operands, &RegisterValues::is_uniform);
    Register& result = registers_[instruction.result];
    uint32_t* words = is_uniform ? result.uniform.data() : result.varying.data();
    run_instruction(instruction, operands, is_uniform ? widest_vector : round_up(count, widest_vector), words);
    return {words, is_uniform};
  }

  std::array<Register, ops::ScalarProgram::max_instructions> registers_;
  std::array<RegisterValues, ops::ScalarProgram::max_instructions> values_;
  const ElementwisePlan& plan_;
  const KernelArguments& arguments_;
};

}  // namespace

Kernel prepare_elementwise(const KernelRequest& request) {
  const ElementwisePlan plan(request);
  Kernel kernel = plan.kernel;
  kernel.launch = [plan](Stream&, const KernelArguments& arguments) {
    parallel_for(plan.count, chunk_elements, [&](int64_t begin, int64_t end) {
      Interpreter interpreter(plan, arguments);
      for (; begin < end; begin += register_elements) {
        interpreter.run_block(begin, std::min(register_elements, end - begin));
      }
    });
  };
  return kernel;
}

}  // namespace lockstep::cpu
