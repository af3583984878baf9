#include "lockstep/ops/pointwise.hpp"

#include <algorithm>

#include "backends/cpu/threads.hpp"
#include "lockstep/device/kernel.hpp"

// clang-format off
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/ops/pointwise.cpp"
#include <hwy/foreach_target.h>
#include "backends/cpu/simd/elements-inl.hpp"
#include "backends/cpu/simd/functions-inl.hpp"
// clang-format on

HWY_BEFORE_NAMESPACE();
namespace lockstep::cpu::HWY_NAMESPACE {
namespace {

// A chain runs link by link over a block that stays in the first-level cache.
constexpr int64_t block_elements = 1024;

struct Link {
  const float* values;
  const float* operands;
  float* results;
  int64_t count;
};

template <typename Function>
void map_values(Link link, Function function) {
  for_each_vector(link.count,
                  [=](int64_t i, auto reach) { reach.store(function(reach.load(link.values + i)), link.results + i); });
}

template <typename Function>
void map_pairs(Link link, Function function) {
  for_each_vector(link.count, [=](int64_t i, auto reach) {
    reach.store(function(reach.load(link.values + i), reach.load(link.operands + i)), link.results + i);
  });
}

HWY_INLINE Vector gelu_slope(Vector x, Distribution normal) { return hn::MulAdd(x, normal.density, normal.cumulative); }

void apply(ops::PointwiseFunction function, Link link) {
  using enum ops::PointwiseFunction;
  switch (function) {
    case relu: return map_values(link, [](Vector x) { return relu_of(x); });
    case gelu: return map_values(link, [](Vector x) { return x * normal_at(x).cumulative; });
    case gelu_tanh: return map_values(link, [](Vector x) { return x * tanh_normal_at(x).cumulative; });
    case tanh: return map_values(link, [](Vector x) { return tanh_of(x); });
    case sigmoid: return map_values(link, [](Vector x) { return sigmoid_of(x); });
    case add: return map_pairs(link, [](Vector a, Vector b) { return a + b; });
    case relu_gradient: return map_pairs(link, [](Vector dy, Vector y) { return relu_gradient_of(dy, y); });
    case gelu_gradient: return map_pairs(link, [](Vector dy, Vector x) { return dy * gelu_slope(x, normal_at(x)); });
    case gelu_tanh_gradient:
      return map_pairs(link, [](Vector dy, Vector x) { return dy * gelu_slope(x, tanh_normal_at(x)); });
    case tanh_gradient: return map_pairs(link, [](Vector dy, Vector y) { return dy * hn::NegMulAdd(y, y, splat(1)); });
    case sigmoid_gradient: return map_pairs(link, [](Vector dy, Vector y) { return dy * y * (splat(1) - y); });
  }
}

using Block = std::array<float, block_elements>;

const float* as_fp32(Elements elements, int64_t count, Block& spare) {
  if (elements.precision == Precision::fp32) return elements.fp32();
  convert(elements, {spare.data()}, count);
  return spare.data();
}

struct Chain {
  explicit Chain(const KernelRequest& request) : functions(request.op_as<ops::Pointwise>().chain) {
    inputs.emplace_back(request, 0);
    precision = inputs[0].precision;
    for (const ops::PointwiseFunction function : functions) {
      if (ops::takes_operand(function)) inputs.emplace_back(request, inputs.size());
      // As in PyTorch, so that a long sum of residuals is not rounded at every layer.
      if (function == ops::PointwiseFunction::add && inputs.back().precision == Precision::fp32) {
        precision = Precision::fp32;
      }
    }
  }

  void run(const KernelArguments& arguments, int64_t begin, int64_t count) const {
    // Only the last link writes the output, which may be the memory of an operand that is yet to be read.
    HWY_ALIGN Block between;
    HWY_ALIGN Block widened;
    const Elements output = Elements{arguments.outputs[0], precision}.from(begin);
    auto input = inputs.begin();
    const float* values = as_fp32(input->in(arguments).from(begin), count, between);
    for (const ops::PointwiseFunction& function : functions) {
      const float* operands =
          ops::takes_operand(function) ? as_fp32((++input)->in(arguments).from(begin), count, widened) : nullptr;
      const bool ends = &function == &functions.back() && precision == Precision::fp32;
      float* results = ends ? static_cast<float*>(output.data) : between.data();
      apply(function, {.values = values, .operands = operands, .results = results, .count = count});
      values = results;
    }
    if (precision == Precision::bf16) convert({between.data()}, output, count);
  }

  std::vector<ops::PointwiseFunction> functions;
  std::vector<Input> inputs;
  Precision precision;
};

}  // namespace

Kernel prepare_pointwise(const KernelRequest& request) {
  const int64_t count = request.inputs[0].elements();
  const Chain chain(request);
  // Of two layouts, channels-last is the one that the next convolution or pooling will want.
  const bool channels_last = std::ranges::count(request.input_layouts, Layout::channels_last) > 0;
  const Layout layout = channels_last ? Layout::channels_last : Layout::row_major;
  return {.input_layouts = std::vector(request.inputs.size(), layout),
          .output_layouts = {layout},
          .input_precisions = request.input_precisions,
          .output_precisions = {chain.precision},
          .may_overwrite_input = true,
          .launch = [count, chain](Stream&, const KernelArguments& arguments) {
            parallel_for_each(divide_up(count, block_elements), block_elements, [&](int64_t block) {
              const int64_t begin = block * block_elements;
              chain.run(arguments, begin, std::min(block_elements, count - begin));
            });
          }};
}

}  // namespace lockstep::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace lockstep::cpu {
LOCKSTEP_DISPATCH(prepare_pointwise, KernelRequest)
}  // namespace lockstep::cpu
#endif
