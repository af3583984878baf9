#include "backends/cuda/ops/epilogue.hpp"

#include <map>

#include "backends/cuda/common/functions.cuh"
#include "backends/cuda/common/runs.cuh"

namespace lockstep::cuda {
namespace {

using Function = ops::PointwiseFunction;

struct Pass {
  Function functions[ops::Pointwise::max_chain];
  Values operands[ops::Pointwise::max_chain];  ///< Null for a function that takes none.
  int length;
  UnitScaling scaling;
  int64_t count;
  Values x;
  Results y;
};

template <int Count>
__device__ Floats<Count> scaled(Floats<Count> values, const Run<Count>& run, const UnitScaling& scaling) {
  const Units& shape = scaling.shape;
  if (shape.inner == 1 && shape.units % Count == 0) {
    const Run<Count> units{run.first % shape.units};
    const Floats<Count> shift = units.load({scaling.shift});
    if (scaling.scale != nullptr) {
      const Floats<Count> centre = units.load({scaling.centre});
      const Floats<Count> scale = units.load({scaling.scale});
      for (int lane = 0; lane < Count; ++lane) values[lane] = (values[lane] - centre[lane]) * scale[lane];
    }
    for (int lane = 0; lane < Count; ++lane) values[lane] += shift[lane];
    return values;
  }
  for_each_lane_unit<Count>(run.first, shape, [&](int lane, int64_t unit) {
    if (scaling.scale != nullptr) values[lane] = (values[lane] - scaling.centre[unit]) * scaling.scale[unit];
    values[lane] += scaling.shift[unit];
  });
  return values;
}

// Without `__grid_constant__`, each thread would copy the chain to its local memory in order to index it.
__global__ void apply_any_chain(const __grid_constant__ Pass pass) {
  for_each_run(pass.count, [&]<int Count>(const Run<Count>& run) {
    Floats<Count> values = run.load(pass.x);
    if (pass.scaling.shift != nullptr) values = scaled(values, run, pass.scaling);
    for (int step = 0; step < pass.length; ++step) {
      apply(pass.functions[step], values, pass.operands[step] ? run.load(pass.operands[step]) : Floats<Count>{});
    }
    run.store(pass.y, values);
  });
}

// It has all its loads on their way at once, and only its own functions' code and registers.
template <bool Scales, Function... Chain>
__global__ void apply_chain(const __grid_constant__ Pass pass) {
  for_each_run(pass.count, [&](const auto& run) {
    auto x = run.fetch(pass.x);
    [[maybe_unused]] int step = -1;
    [[maybe_unused]] const decltype(x) operands[]{
        (++step, ops::takes_operand(Chain) ? run.fetch(pass.operands[step]) : x)..., x};
    auto values = x.unpack();
    if constexpr (Scales) values = scaled(values, run, pass.scaling);
    step = -1;
    (apply(Chain, values, operands[++step].unpack()), ...);
    run.store(pass.y, values);
  });
}

using ChainKernel = void (*)(Pass);
using Signature = std::pair<bool, std::vector<Function>>;

template <bool Scales, Function... Chain>
std::pair<Signature, ChainKernel> specialised() {
  return {{Scales, {Chain...}}, apply_chain<Scales, Chain...>};
}

// The chains of convolutional networks and transformers each have their own.
ChainKernel kernel_for(const Signature& signature) {
  constexpr bool scales = true;
  static const std::map kernels{specialised<scales>(),
                                specialised<scales, Function::relu>(),
                                specialised<scales, Function::add, Function::relu>(),
                                specialised<!scales, Function::relu>(),
                                specialised<!scales, Function::gelu>(),
                                specialised<!scales, Function::gelu_tanh>(),
                                specialised<!scales, Function::add>(),
                                specialised<!scales, Function::relu_gradient>(),
                                specialised<!scales, Function::gelu_gradient>(),
                                specialised<!scales, Function::gelu_tanh_gradient>(),
                                specialised<!scales, Function::add, Function::relu_gradient>()};
  const auto found = kernels.find(signature);
  return found != kernels.end() ? found->second : apply_any_chain;
}

}  // namespace

Epilogue::Epilogue(const KernelRequest& request, std::vector<Function> functions)
    : functions_(std::move(functions)),
      operands_(request.input_precisions.end() - std::ranges::count_if(functions_, ops::takes_operand),
                request.input_precisions.end()),
      first_operand_(request.inputs.size() - operands_.size()),
      count_(request.outputs[0].elements()) {
  expect(functions_.size() <= ops::Pointwise::max_chain, "a chain of functions is no longer than its limit");
}

Kernel Epilogue::with_operands(Kernel kernel) const {
  kernel.input_layouts.resize(first_operand_, Layout::row_major);
  kernel.input_layouts.resize(first_operand_ + operands_.size(), kernel.output_layout(0));
  kernel.input_precisions.resize(first_operand_, Precision::fp32);
  kernel.input_precisions.insert(kernel.input_precisions.end(), operands_.begin(), operands_.end());
  return kernel;
}

void Epilogue::run(const Call& call, Values x, const UnitScaling& scaling) const {
  Pass pass{.scaling = scaling, .count = count_, .x = x, .y = call.results(0)};
  size_t next_input = first_operand_;
  for (const Function function : functions_) {
    if (ops::takes_operand(function)) pass.operands[pass.length] = call.values(next_input++);
    pass.functions[pass.length++] = function;
  }
  launch(kernel_for({scaling.shift != nullptr, functions_}), blocks_for_wides(count_), call.stream, pass);
}

Precision precision_after(const std::vector<Function>& chain, Precision start, const KernelRequest& request) {
  auto operand = request.input_precisions.end() - std::ranges::count_if(chain, ops::takes_operand);
  for (const Function function : chain) {
    if (function == Function::add && *operand == Precision::fp32) return Precision::fp32;
    if (ops::takes_operand(function)) ++operand;
  }
  return start;
}

Kernel then_finish(Kernel product, const KernelRequest& request, const Units& output) {
  const bool has_bias = request.op_inputs() > 2;
  if (!has_bias && request.epilogue.empty()) return product;
  const Epilogue epilogue(request);
  return with_launch(epilogue.with_operands(std::move(product)), [=](const Call& call) {
    epilogue.run(call, call.results(0).values(), {.shape = output, .shift = has_bias ? call.input(2) : nullptr});
  });
}

}  // namespace lockstep::cuda
