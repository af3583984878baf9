#include "lockstep/ops/fixed_point.hpp"

#include <algorithm>
#include <cmath>

#include "lockstep/device/kernel.hpp"

// clang-format off
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/step/fixed_point.cpp"
#include <hwy/foreach_target.h>
#include "backends/cpu/simd/vectors-inl.hpp"
// clang-format on

HWY_BEFORE_NAMESPACE();
namespace lockstep::cpu::HWY_NAMESPACE {
namespace {

// These run on one thread, as all of reproducible mode does.

using Integers = hn::RebindToSigned<Doubles>;

void add_scaled(const float* gradients, int64_t count, double scale, int64_t* sums) {
  int64_t i = 0;
  for (; i + double_lanes <= count; i += double_lanes) {
    const auto rounded = hn::Round(load_as_doubles(gradients + i) * hn::Set(Doubles(), scale));
    hn::StoreU(hn::LoadU(Integers(), sums + i) + hn::ConvertTo(Integers(), rounded), Integers(), sums + i);
  }
  for (; i < count; ++i) sums[i] += std::llrint(gradients[i] * scale);
}

void unscale(const int64_t* sums, int64_t count, double scale, float* gradients) {
  const hn::Rebind<float, Doubles> narrow;
  const double inverse = 1 / scale;  // Exact, for a power of two.
  // Without vector instructions, Highway narrows to the largest float what must become infinite.
  constexpr bool vectorised = HWY_TARGET != HWY_SCALAR && HWY_TARGET != HWY_EMU128;
  int64_t i = 0;
  for (; vectorised && i + double_lanes <= count; i += double_lanes) {
    const auto values = hn::ConvertTo(Doubles(), hn::LoadU(Integers(), sums + i)) * hn::Set(Doubles(), inverse);
    hn::StoreU(hn::DemoteTo(narrow, values), narrow, gradients + i);
  }
  for (; i < count; ++i) gradients[i] = static_cast<float>(static_cast<double>(sums[i]) * inverse);
}

}  // namespace

Kernel prepare_add_fixed_point(const KernelRequest& request) {
  return {.launch = [op = request.op_as<ops::AddFixedPoint>()](Stream&, const KernelArguments& arguments) {
    for (size_t tensor = 0; tensor < op.segments.size(); ++tensor) {
      const auto [offset, size] = op.segments[tensor];
      const float* gradients = arguments.input(0) + offset;
      const double scale = arguments.input<double>(1)[tensor];
      ops::FixedPointRange& range = arguments.output<ops::FixedPointRange>(1)[tensor];

      const float largest = largest_magnitude(gradients, size);
      if (!std::isfinite(largest)) {
        range.nonfinite += 1;
        continue;
      }
      range.nonzero += largest > 0 ? 1 : 0;
      range.precise += largest * scale >= ops::precise_magnitude ? 1 : 0;
      range.too_large += largest * scale > op.limit ? 1 : 0;
      if (largest * scale <= op.limit) add_scaled(gradients, size, scale, arguments.output<int64_t>(0) + offset);
    }
  }};
}

Kernel prepare_from_fixed_point(const KernelRequest& request) {
  return {.launch = [op = request.op_as<ops::FromFixedPoint>()](Stream&, const KernelArguments& arguments) {
    for (size_t tensor = 0; tensor < op.segments.size(); ++tensor) {
      const auto [offset, size] = op.segments[tensor];
      float* gradients = arguments.output(0) + offset;
      if (arguments.input<ops::FixedPointRange>(2)[tensor].nonfinite > 0) {
        std::fill_n(gradients, size, std::numeric_limits<float>::quiet_NaN());
      } else {
        unscale(arguments.input<int64_t>(0) + offset, size, arguments.input<double>(1)[tensor], gradients);
      }
    }
  }};
}

}  // namespace lockstep::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace lockstep::cpu {
LOCKSTEP_DISPATCH(prepare_add_fixed_point, KernelRequest)
LOCKSTEP_DISPATCH(prepare_from_fixed_point, KernelRequest)
}  // namespace lockstep::cpu
#endif
