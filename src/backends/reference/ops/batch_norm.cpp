#include "lockstep/ops/batch_norm.hpp"

#include <cmath>

#include "lockstep/device/kernel.hpp"

namespace lockstep::reference {
namespace {

struct Channels {
  explicit Channels(const Shape& x) : samples(x[0]), count(x[1]), pixels(element_count(x) / samples / count) {}

  int64_t values() const { return samples * pixels; }

  // Calls `visit(index)` for each value of a channel.
  template <typename Visit>
  void for_each_value(int64_t channel, Visit visit) const {
    for (int64_t value = 0; value < values(); ++value) {
      visit((((value / pixels * count) + channel) * pixels) + (value % pixels));
    }
  }

  template <typename Term>
  double sum(int64_t channel, Term term) const {
    double total = 0;
    for_each_value(channel, [&](int64_t index) { total += term(index); });
    return total;
  }

  int64_t samples;
  int64_t count;
  int64_t pixels;
};

double inverse_std_of(double variance, double eps) { return 1 / std::sqrt(variance + eps); }

void normalise(const Channels& channels, int64_t channel, double mean, double inverse_std,
               const KernelArguments& arguments) {
  channels.for_each_value(channel, [&](int64_t i) {
    const double normal = (arguments.input(0)[i] - mean) * inverse_std;
    arguments.output(0)[i] = (normal * arguments.input(1)[channel]) + arguments.input(2)[channel];
  });
}

// With `eps`, input 4 is a constant variance. Without, it is the inverse deviation of x itself.
Kernel gradient_kernel(const KernelRequest& request, std::optional<double> eps) {
  return {.launch = [eps, channels = Channels(request.inputs[0].shape)](Stream&, const KernelArguments& arguments) {
    const float* dy = arguments.input(0);
    for (int64_t channel = 0; channel < channels.count; ++channel) {
      const double mean = arguments.input(3)[channel];
      const double inverse_std = eps ? inverse_std_of(arguments.input(4)[channel], *eps) : arguments.input(4)[channel];
      const auto normal = [&](int64_t i) { return (arguments.input(1)[i] - mean) * inverse_std; };
      const double dweight = channels.sum(channel, [&](int64_t i) { return dy[i] * normal(i); });
      const double dbias = channels.sum(channel, [&](int64_t i) { return dy[i]; });
      channels.for_each_value(channel, [&](int64_t i) {
        const double through_statistics = eps ? 0 : (dbias + (normal(i) * dweight)) / channels.values();
        arguments.output(0)[i] = (dy[i] - through_statistics) * inverse_std * arguments.input(2)[channel];
      });
      arguments.output(1)[channel] = dweight;
      arguments.output(2)[channel] = dbias;
    }
  }};
}

}  // namespace

Kernel prepare_batch_norm(const KernelRequest& request) {
  using Op = ops::BatchNorm;
  const Channels channels(request.inputs[0].shape);
  return {.launch = [channels, eps = request.op_as<Op>().eps](Stream&, const KernelArguments& arguments) {
    const float* x = arguments.input(0);
    const bool counts = channels.values() > 1;
    for (int64_t channel = 0; channel < channels.count; ++channel) {
      const double mean = channels.sum(channel, [&](int64_t i) { return x[i]; }) / channels.values();
      const double squares = channels.sum(channel, [&](int64_t i) { return (x[i] - mean) * (x[i] - mean); });
      const double inverse_std = inverse_std_of(squares / channels.values(), eps);
      normalise(channels, channel, mean, inverse_std, arguments);
      arguments.output(Op::mean)[channel] = mean;
      arguments.output(Op::inverse_std)[channel] = inverse_std;
      arguments.output(Op::mean_term)[channel] = counts ? channels.samples * mean : 0;
      arguments.output(Op::variance_term)[channel] = counts ? channels.samples * squares / (channels.values() - 1) : 0;
    }
    *arguments.output(Op::samples) = counts ? channels.samples : 0;
  }};
}

Kernel prepare_batch_norm_inference(const KernelRequest& request) {
  const Channels channels(request.inputs[0].shape);
  const double eps = request.op_as<ops::BatchNormInference>().eps;
  return {.launch = [channels, eps](Stream&, const KernelArguments& arguments) {
    for (int64_t channel = 0; channel < channels.count; ++channel) {
      normalise(channels, channel, arguments.input(3)[channel], inverse_std_of(arguments.input(4)[channel], eps),
                arguments);
    }
  }};
}

Kernel prepare_batch_norm_gradient(const KernelRequest& request) { return gradient_kernel(request, std::nullopt); }

Kernel prepare_batch_norm_inference_gradient(const KernelRequest& request) {
  return gradient_kernel(request, request.op_as<ops::BatchNormInferenceGradient>().eps);
}

}  // namespace lockstep::reference
