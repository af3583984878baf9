#include "backends/cuda/kernels.hpp"

#include <algorithm>
#include <array>

namespace lockstep::cuda {
namespace {

struct Entry {
  std::string_view op;
  Kernel (*prepare)(const KernelRequest&, Context&);
};

constexpr std::array kernels{
    Entry{"bias_gradient", prepare_bias_gradient},
    Entry{"conv2d", prepare_conv2d},
    Entry{"conv2d_input_gradient", prepare_conv2d_input_gradient},
    Entry{"conv2d_weight_gradient", prepare_conv2d_weight_gradient},
    Entry{"decide", prepare_decide},
    Entry{"dropout", prepare_dropout},
    Entry{"add_fixed_point", prepare_add_fixed_point},
    Entry{"from_fixed_point", prepare_from_fixed_point},
    Entry{"linear", prepare_linear},
    Entry{"linear_input_gradient", prepare_linear_input_gradient},
    Entry{"linear_weight_gradient", prepare_linear_weight_gradient},
    Entry{"cross_entropy", prepare_cross_entropy},
    Entry{"squared_error", prepare_squared_error},
    Entry{"pointwise", prepare_pointwise},
    Entry{"max_pool2d", prepare_max_pool2d},
    Entry{"max_pool2d_gradient", prepare_max_pool2d_gradient},
    Entry{"reorder", prepare_reorder},
    Entry{"add_to_tally", prepare_add_to_tally},
    Entry{"check_finite", prepare_check_finite},
    Entry{"sum_squares", prepare_sum_squares},
    Entry{"unit_statistics", prepare_unit_statistics},
    Entry{"update", prepare_update},
};

}  // namespace

Kernel prepare_kernel(const KernelRequest& request, Context& context) {
  const auto* entry = std::ranges::find(kernels, request.op->kind(), &Entry::op);
  expect(entry != kernels.end(), fmt::format("the CUDA back end has a kernel for {}", request.op->kind()));
  return entry->prepare(request, context);
}

}  // namespace lockstep::cuda
