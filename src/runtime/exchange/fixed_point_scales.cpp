#include "runtime/exchange/fixed_point_scales.hpp"

#include <algorithm>
#include <cmath>

#include "lockstep/ops/decide.hpp"

namespace lockstep {
namespace {

// It fits a micro-batch whose largest gradient is between about 1e-5 and 1e4.
constexpr int32_t first_exponent = 44;
// Far less than the span from `precise_magnitude` to the limit, so that a scale cannot jump back and forth over it.
constexpr int32_t exponent_step = 8;

}  // namespace

FixedPointScales::FixedPointScales(size_t tensors)
    : exponents_(
          HostTensor::zeros("fixed_point_exponents", {.shape = {static_cast<int64_t>(tensors)}, .dtype = DType::i32})) {
  restore({});
}

void FixedPointScales::write(double* scales) const {
  std::ranges::transform(exponents_.values<int32_t>(), scales,
                         [](int32_t exponent) { return std::ldexp(1.0, exponent); });
}

void FixedPointScales::adapt(std::span<const ops::FixedPointRange> ranges) {
  for (size_t tensor = 0; tensor < ranges.size(); ++tensor) {
    if (!ops::needs_rescale(ranges[tensor])) continue;
    exponents_.values<int32_t>()[tensor] += ranges[tensor].too_large > 0 ? -exponent_step : exponent_step;
  }
}

void FixedPointScales::save(std::vector<HostTensor>& tensors) const {
  if (!exponents_.bytes.empty()) tensors.push_back(exponents_);
}

void FixedPointScales::restore(std::span<const HostTensor> tensors) {
  if (exponents_.bytes.empty()) return;
  const auto saved = std::ranges::find(tensors, exponents_.name, &HostTensor::name);
  // A resume may freeze other tensors, and the scales then start afresh.
  if (saved != tensors.end() && saved->type == exponents_.type) {
    exponents_ = *saved;
  } else {
    std::ranges::fill(exponents_.values<int32_t>(), first_exponent);
  }
}

}  // namespace lockstep
