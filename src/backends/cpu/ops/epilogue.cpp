#include "backends/cpu/ops/epilogue.hpp"

namespace lockstep::cpu {

using enum ops::PointwiseFunction;

bool Epilogue::is_possible(const KernelRequest& request) {
  std::span rest(request.epilogue);
  if (!rest.empty() && rest.front() == add) rest = rest.subspan(1);
  return rest.empty() || (rest.size() == 1 && (rest.front() == relu || rest.front() == relu_gradient));
}

Epilogue::Epilogue(const KernelRequest& request, Precision output) : output_(output) {
  expect(is_possible(request), "a kernel gets only the epilogues that it takes");
  size_t operand = request.op_inputs();
  for (const ops::PointwiseFunction function : request.epilogue) {
    if (function == add) addend_.emplace(request, operand++);
    if (function == relu_gradient) gate_.emplace(request, operand++);
    relu_ = function == relu;
  }
}

Kernel Epilogue::declared_in(Kernel kernel, Layout layout) const {
  kernel.output_layouts = {layout};
  kernel.output_precisions = {output_};
  for (const std::optional<Input>& operand : {addend_, gate_}) {
    if (!operand) continue;
    kernel.input_layouts.resize(operand->index + 1);
    kernel.input_layouts.back() = layout;
    kernel.input_precisions.resize(operand->index + 1);
    kernel.input_precisions.back() = operand->precision;
  }
  return kernel;
}

Destination Epilogue::in(const KernelArguments& arguments) const {
  return {.output = {arguments.outputs[0], output_},
          .addend = addend_ ? addend_->in(arguments) : Elements(),
          .gate = gate_ ? gate_->in(arguments) : Elements(),
          .relu = relu_};
}

}  // namespace lockstep::cpu
