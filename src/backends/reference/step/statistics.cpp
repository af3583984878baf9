#include "lockstep/ops/statistics.hpp"

#include <algorithm>
#include <cmath>
#include <limits>

#include "backends/reference/sums.hpp"
#include "lockstep/device/kernel.hpp"
#include "lockstep/ops/loss.hpp"

namespace lockstep::reference {
namespace {

// x as [samples, units, pixels].
struct Units {
  int64_t samples;
  int64_t units;
  int64_t pixels;
};

ops::UnitSummary summarise(const ops::UnitStatistics& op, const Units& shape, const float* x, int64_t unit) {
  float min = std::numeric_limits<float>::infinity();
  float max = -min;
  double live = 0;
  for (int64_t sample = 0; sample < shape.samples; ++sample) {
    for (const float value : std::span(x + (((sample * shape.units) + unit) * shape.pixels), shape.pixels)) {
      if (value < min) min = value;
      if (value > max) max = value;
      if (value > op.live_above && value < op.live_below) live += 1;
    }
  }
  const auto values = static_cast<double>(shape.samples * shape.pixels);
  return {.min = min, .max = max, .live_fraction = static_cast<float>(live / values)};
}

}  // namespace

Kernel prepare_add_to_loss_sums(const KernelRequest& request) {
  return {.launch = [rows = request.inputs[0].shape[0]](Stream&, const KernelArguments& arguments) {
    ops::LossSums& totals = *arguments.output<ops::LossSums>(0);
    for (const ops::LossTerm& term : std::span(arguments.input<ops::LossTerm>(0), rows)) {
      totals.loss += term.loss;
      totals.targets += term.targets;
      totals.hits += term.hits;
      totals.count += term.count;
    }
  }};
}

Kernel prepare_check_finite(const KernelRequest& request) {
  return {.launch = [count = request.inputs[0].elements()](Stream&, const KernelArguments& arguments) {
    for (const float value : std::span(arguments.input(0), count)) {
      if (!std::isfinite(value)) arguments.output<ops::LossSums>(0)->nonfinite = 1;
    }
  }};
}

Kernel prepare_sum_squares(const KernelRequest& request) {
  return {.launch = [segments = request.op_as<ops::SumSquares>().segments](Stream&, const KernelArguments& arguments) {
    for (size_t tensor = 0; tensor < segments.size(); ++tensor) {
      const auto [offset, size] = segments[tensor];
      double sum = 0;
      for (const float value : std::span(arguments.input(0) + offset, size)) sum += product(value, value);
      arguments.output<double>(0)[tensor] = sum;
    }
  }};
}

Kernel prepare_unit_statistics(const KernelRequest& request) {
  const auto& op = request.op_as<ops::UnitStatistics>();
  const Shape& x = request.inputs[0].shape;
  const int64_t units = request.outputs[0].shape[0];
  const int64_t pixels = x.size() == 4 ? x[2] * x[3] : 1;
  const Units shape{.samples = element_count(x) / units / pixels, .units = units, .pixels = pixels};
  return {.launch = [=](Stream&, const KernelArguments& arguments) {
    for (int64_t unit = 0; unit < units; ++unit) {
      arguments.output<ops::UnitSummary>(0)[unit] = summarise(op, shape, arguments.input(0), unit);
    }
  }};
}

}  // namespace lockstep::reference
