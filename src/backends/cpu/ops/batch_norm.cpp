#include "lockstep/ops/batch_norm.hpp"

#include <cmath>

#include "backends/cpu/threads.hpp"
#include "lockstep/device/kernel.hpp"

// clang-format off
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/ops/batch_norm.cpp"
#include <hwy/foreach_target.h>
#include "backends/cpu/simd/channel_sums-inl.hpp"
// clang-format on

HWY_BEFORE_NAMESPACE();
namespace lockstep::cpu::HWY_NAMESPACE {
namespace {

// For each column, the function (x − mean) · slope + offset. The gradient adds dy · gain to it.
struct Lines {
  static constexpr int64_t arrays = 4;

  Lines(const ChannelMatrix& matrix, const KernelArguments& arguments)
      : mean(static_cast<float*>(arguments.workspace) + matrix.sum_floats()),
        slope(mean + matrix.columns),
        offset(slope + matrix.columns),
        gain(offset + matrix.columns) {}

  template <typename Reach>
  HWY_INLINE Vector at(Vector x, Reach reach, int64_t column) const {
    return hn::MulAdd(x - reach.load(mean + column), reach.load(slope + column), reach.load(offset + column));
  }

  float* mean;
  float* slope;
  float* offset;
  float* gain;
};

Kernel kernel_over(const ChannelMatrix& matrix, const KernelRequest& request, size_t images) {
  return {.input_layouts = std::vector(images, matrix.layout),
          .input_precisions = {request.input_precisions.begin(), request.input_precisions.begin() + images},
          .workspace_bytes = (matrix.sum_floats() + (Lines::arrays * matrix.columns)) * sizeof(float),
          .may_overwrite_input = true};
}

double inverse_std_of(double variance, double eps) { return 1 / std::sqrt(variance + eps); }

void set_normalisation(const ChannelMatrix& matrix, int64_t channel, double mean, double inverse_std,
                       const KernelArguments& arguments) {
  const Lines lines(matrix, arguments);
  matrix.fill(lines.mean, channel, mean);
  matrix.fill(lines.slope, channel, inverse_std * arguments.input(1)[channel]);
  matrix.fill(lines.offset, channel, arguments.input(2)[channel]);
}

void normalise(const ChannelMatrix& matrix, Lines lines, Elements x, Destination y) {
  matrix.for_each_vector_of_columns([=](int64_t index, int64_t column, auto reach) {
    put(reach, lines.at(load(reach, x, index), reach, column), y, index);
  });
}

struct Moments {
  double mean = 0;
  double squares = 0;  ///< Of the differences from the mean.
};

// Each block is summed about its own first row, so that a large mean cannot cancel the variance.
void sum_about_first_rows(const ChannelMatrix& matrix, Elements x, float* sums) {
  sum_blocks(matrix, sums, [=](auto reach, int64_t column, int64_t first_index) {
    const Vector origin = load(reach, x, first_index + column);
    return [=](int64_t index, Vector& sum, Vector& squares) {
      const Vector difference = load(reach, x, index) - origin;
      sum += difference;
      squares = hn::MulAdd(difference, difference, squares);
    };
  });
}

Moments moments_of(const ChannelMatrix& matrix, Elements x, const float* sums, int64_t channel) {
  Moments moments;
  matrix.for_each_sum(sums, channel, [&](const BlockSums& block) {
    moments.mean += (static_cast<double>(x[block.first_index]) * block.rows) + block.first;
  });
  moments.mean /= matrix.values();
  matrix.for_each_sum(sums, channel, [&](const BlockSums& block) {
    const double origin = x[block.first_index] - moments.mean;
    moments.squares += block.second + (origin * ((2 * block.first) + (block.rows * origin)));
  });
  if (moments.squares < 0) moments.squares = 0;
  return moments;
}

// With `eps`, input 4 is a constant variance. Without, it is the inverse deviation of x itself.
Kernel gradient_kernel(const KernelRequest& request, std::optional<double> eps) {
  const ChannelMatrix matrix(request.inputs[0].shape);
  const Input dy_input(request, 0);
  const Input x_input(request, 1);
  const Epilogue epilogue(request, x_input.precision);
  Kernel kernel = kernel_over(matrix, request, 2);
  kernel.launch = [=](Stream&, const KernelArguments& arguments) {
    const Elements dy = dy_input.in(arguments);
    const Elements x = x_input.in(arguments);
    const Lines lines(matrix, arguments);
    auto* sums = static_cast<float*>(arguments.workspace);
    for (int64_t channel = 0; channel < matrix.channels; ++channel) {
      matrix.fill(lines.mean, channel, arguments.input(3)[channel]);
    }
    sum_blocks(matrix, sums, [=](auto reach, int64_t column, int64_t /*first_index*/) {
      const Vector mean = reach.load(lines.mean + column);
      return [=](int64_t index, Vector& sum, Vector& products) {
        const Vector gradient = load(reach, dy, index);
        sum += gradient;
        products = hn::MulAdd(gradient, load(reach, x, index) - mean, products);
      };
    });

    for (int64_t channel = 0; channel < matrix.channels; ++channel) {
      const double inverse_std = eps ? inverse_std_of(arguments.input(4)[channel], *eps) : arguments.input(4)[channel];
      double dbias = 0;
      double dweight = 0;
      matrix.for_each_sum(sums, channel, [&](const BlockSums& block) {
        dbias += block.first;
        dweight += block.second * inverse_std;
      });
      arguments.output(1)[channel] = dweight;
      arguments.output(2)[channel] = dbias;
      const double gain = inverse_std * arguments.input(2)[channel];
      matrix.fill(lines.gain, channel, gain);
      matrix.fill(lines.slope, channel, -gain * inverse_std * dweight / matrix.values());
      matrix.fill(lines.offset, channel, -gain * dbias / matrix.values());
    }

    matrix.for_each_vector_of_columns([=, dx = epilogue.in(arguments)](int64_t index, int64_t column, auto reach) {
      const Vector through_statistics = eps ? zeros() : lines.at(load(reach, x, index), reach, column);
      put(reach, hn::MulAdd(load(reach, dy, index), reach.load(lines.gain + column), through_statistics), dx, index);
    });
  };
  return epilogue.declared_in(std::move(kernel), matrix.layout);
}

}  // namespace

Kernel prepare_batch_norm(const KernelRequest& request) {
  using Op = ops::BatchNorm;
  const ChannelMatrix matrix(request.inputs[0].shape);
  const Input x(request, 0);
  const Epilogue epilogue(request, x.precision);
  const double eps = request.op_as<Op>().eps;
  const bool counts = matrix.values() > 1;
  const double samples = request.inputs[0].shape[0];
  Kernel kernel = kernel_over(matrix, request, 1);
  kernel.launch = [=](Stream&, const KernelArguments& arguments) {
    auto* sums = static_cast<float*>(arguments.workspace);
    sum_about_first_rows(matrix, x.in(arguments), sums);
    for (int64_t channel = 0; channel < matrix.channels; ++channel) {
      const auto [mean, squares] = moments_of(matrix, x.in(arguments), sums, channel);
      const double inverse_std = inverse_std_of(squares / matrix.values(), eps);
      set_normalisation(matrix, channel, mean, inverse_std, arguments);
      arguments.output(Op::mean)[channel] = mean;
      arguments.output(Op::inverse_std)[channel] = inverse_std;
      arguments.output(Op::mean_term)[channel] = counts ? samples * mean : 0;
      arguments.output(Op::variance_term)[channel] = counts ? samples * squares / (matrix.values() - 1) : 0;
    }
    *arguments.output(Op::samples) = counts ? samples : 0;
    normalise(matrix, Lines(matrix, arguments), x.in(arguments), epilogue.in(arguments));
  };
  return epilogue.declared_in(std::move(kernel), matrix.layout);
}

Kernel prepare_batch_norm_inference(const KernelRequest& request) {
  const ChannelMatrix matrix(request.inputs[0].shape);
  const Input x(request, 0);
  const Epilogue epilogue(request, x.precision);
  const double eps = request.op_as<ops::BatchNormInference>().eps;
  Kernel kernel = kernel_over(matrix, request, 1);
  kernel.launch = [=](Stream&, const KernelArguments& arguments) {
    for (int64_t channel = 0; channel < matrix.channels; ++channel) {
      set_normalisation(matrix, channel, arguments.input(3)[channel], inverse_std_of(arguments.input(4)[channel], eps),
                        arguments);
    }
    normalise(matrix, Lines(matrix, arguments), x.in(arguments), epilogue.in(arguments));
  };
  return epilogue.declared_in(std::move(kernel), matrix.layout);
}

Kernel prepare_batch_norm_gradient(const KernelRequest& request) { return gradient_kernel(request, std::nullopt); }

Kernel prepare_batch_norm_inference_gradient(const KernelRequest& request) {
  return gradient_kernel(request, request.op_as<ops::BatchNormInferenceGradient>().eps);
}

}  // namespace lockstep::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace lockstep::cpu {
LOCKSTEP_DISPATCH(prepare_batch_norm, KernelRequest)
LOCKSTEP_DISPATCH(prepare_batch_norm_inference, KernelRequest)
LOCKSTEP_DISPATCH(prepare_batch_norm_gradient, KernelRequest)
LOCKSTEP_DISPATCH(prepare_batch_norm_inference_gradient, KernelRequest)
}  // namespace lockstep::cpu
#endif
