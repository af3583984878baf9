#include "lockstep/ops/fixed_point.hpp"

#include <algorithm>
#include <cmath>
#include <limits>

#include "lockstep/device/kernel.hpp"

namespace lockstep::reference {
namespace {

void add_segment(std::span<const float> gradients, double scale, double limit, int64_t* sums,
                 ops::FixedPointRange& range) {
  if (!std::ranges::all_of(gradients, [](float gradient) { return std::isfinite(gradient); })) {
    range.nonfinite += 1;
    return;
  }
  double largest = 0;
  for (const float gradient : gradients) largest = std::max(largest, std::abs(gradient * scale));
  if (largest > 0) range.nonzero += 1;
  if (largest >= ops::precise_magnitude) range.precise += 1;
  if (largest > limit) {
    range.too_large += 1;
    return;
  }
  for (size_t i = 0; i < gradients.size(); ++i) sums[i] += std::llrint(gradients[i] * scale);
}

}  // namespace

Kernel prepare_add_fixed_point(const KernelRequest& request) {
  return {.launch = [op = request.op_as<ops::AddFixedPoint>()](Stream&, const KernelArguments& arguments) {
    for (size_t tensor = 0; tensor < op.segments.size(); ++tensor) {
      const auto [offset, size] = op.segments[tensor];
      add_segment(std::span(arguments.input(0) + offset, size), arguments.input<double>(1)[tensor], op.limit,
                  arguments.output<int64_t>(0) + offset, arguments.output<ops::FixedPointRange>(1)[tensor]);
    }
  }};
}

Kernel prepare_from_fixed_point(const KernelRequest& request) {
  return {.launch = [op = request.op_as<ops::FromFixedPoint>()](Stream&, const KernelArguments& arguments) {
    for (size_t tensor = 0; tensor < op.segments.size(); ++tensor) {
      const auto [offset, size] = op.segments[tensor];
      const double scale = arguments.input<double>(1)[tensor];
      const bool nonfinite = arguments.input<ops::FixedPointRange>(2)[tensor].nonfinite > 0;
      for (int64_t i = offset; i < offset + size; ++i) {
        const auto sum = static_cast<double>(arguments.input<int64_t>(0)[i]);
        arguments.output(0)[i] = nonfinite ? std::numeric_limits<float>::quiet_NaN() : static_cast<float>(sum / scale);
      }
    }
  }};
}

}  // namespace lockstep::reference
