#include "lockstep/ops/normalize.hpp"

#include "backends/cpu/threads.hpp"
#include "lockstep/device/kernel.hpp"

// clang-format off
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/ops/normalize.cpp"
#include <hwy/foreach_target.h>
#include "backends/cpu/simd/vectors-inl.hpp"
// clang-format on

HWY_BEFORE_NAMESPACE();
namespace lockstep::cpu::HWY_NAMESPACE {
namespace {

constexpr int64_t colours = 3;

HWY_INLINE Vector normalized(const uint8_t* x, ops::ChannelScale scale) {
  const auto whole = hn::PromoteTo(hn::RebindToSigned<Floats>(), hn::LoadU(hn::Rebind<uint8_t, Floats>(), x));
  const Vector centred = hn::Sub(hn::Div(hn::ConvertTo(Floats(), whole), splat(255)), splat(scale.mean));
  return scale.deviation == 1 ? centred : hn::Div(centred, splat(scale.deviation));
}

void normalize_planes(std::span<const ops::ChannelScale> channels, int64_t plane_size, const uint8_t* x, float* y) {
  for (const ops::ChannelScale scale : channels) {
    int64_t i = 0;
    for (; i + lanes <= plane_size; i += lanes) hn::StoreU(normalized(x + i, scale), Floats(), y + i);
    for (; i < plane_size; ++i) y[i] = scale.normalize(x[i]);
    x += plane_size;
    y += plane_size;
  }
}

void interleave_colours(std::span<const ops::ChannelScale> channels, int64_t pixels, const uint8_t* x, float* y) {
  const std::array scales{channels.front(), channels[channels.size() / 2], channels.back()};
  int64_t i = 0;
  for (; i + lanes <= pixels; i += lanes) {
    hn::StoreInterleaved3(normalized(x + i, scales[0]), normalized(x + pixels + i, scales[1]),
                          normalized(x + (2 * pixels) + i, scales[2]), Floats(), y + (colours * i));
  }
  for (; i < pixels; ++i) {
    for (int64_t colour = 0; colour < colours; ++colour) {
      y[(colours * i) + colour] = scales[colour].normalize(x[(colour * pixels) + i]);
    }
  }
}

}  // namespace

Kernel prepare_normalize(const KernelRequest& request) {
  const auto& op = request.op_as<ops::Normalize>();
  const Shape& x = request.inputs[0].shape;
  const int64_t sample_size = element_count(x) / x[0];
  // Convolutions take channels-last. Other readers follow their input's layout, and so might sum in another order.
  const bool interleaves = ops::only_convolutions(request.readers) && x[1] == colours;
  const auto normalize = interleaves ? interleave_colours : normalize_planes;
  const int64_t plane_size = interleaves ? sample_size / colours : op.plane_size(x);
  return {.output_layouts = {interleaves ? Layout::channels_last : Layout::row_major},
          .launch = [=, samples = x[0], channels = op.channels](Stream&, const KernelArguments& arguments) {
            parallel_for_each(samples, sample_size, [&](int64_t sample) {
              normalize(channels, plane_size, arguments.input<uint8_t>(0) + (sample * sample_size),
                        arguments.output(0) + (sample * sample_size));
            });
          }};
}

}  // namespace lockstep::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace lockstep::cpu {
LOCKSTEP_DISPATCH(prepare_normalize, KernelRequest)
}  // namespace lockstep::cpu
#endif
