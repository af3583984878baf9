#include "lockstep/ops/attention.hpp"

#include "backends/cpu/threads.hpp"
#include "lockstep/device/kernel.hpp"

// clang-format off
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/attention/attention.cpp"
#include <hwy/foreach_target.h>
#include "backends/cpu/attention/backward-inl.hpp"
#include "backends/cpu/attention/forward-inl.hpp"
// clang-format on

HWY_BEFORE_NAMESPACE();
namespace lockstep::cpu::HWY_NAMESPACE {
namespace {

// Where one head of one sample lies in the op's tensors.
struct HeadPlace {
  int64_t sample() const { return index / heads; }

  HeadColumns in_y(Elements y) const { return in(y, tokens, 1, 0); }
  Projections in_qkv(Elements qkv) const {
    return {in(qkv, tokens, 3, 0), in(qkv, tokens, 3, 1), in(qkv, tokens, 3, 2)};
  }
  // In part `part` of a tensor [samples, rows, parts, features].
  HeadColumns in(Elements tensor, int64_t rows, int64_t parts, int64_t part) const {
    const int64_t step = parts * features;
    return {tensor.from((sample() * rows * step) + (part * features) + (index % heads * (features / heads))), step};
  }

  int64_t tokens;
  int64_t features;
  int64_t heads;
  int64_t index;  ///< Among the heads of all samples.
};

// Calls `run(pass, place, mask key, arguments)` for each head. Heads share no sums, so threads change no bit.
template <typename Pass, typename Run>
Kernel kernel_over_heads(const ops::AttentionOptions& options, const Shape& y, Run run) {
  const int64_t width = y[2] / options.heads;
  Head measured(y[1], width, nullptr);
  const Pass measuring(options, measured);
  const int64_t scratch_floats = measured.floats_taken();
  const Shards shards(y[0] * options.heads);
  return {.workspace_bytes = shards.count() * scratch_floats * sizeof(float),
          .launch = [=](Stream&, const KernelArguments& arguments) {
            shards.run([&](int64_t shard, int64_t begin, int64_t end) {
              Head head(y[1], width, static_cast<float*>(arguments.workspace) + (shard * scratch_floats));
              Pass pass(options, head);
              for (HeadPlace place{y[1], y[2], options.heads, begin}; place.index < end; ++place.index) {
                const uint64_t key =
                    options.drops() ? arguments.input<uint64_t>(arguments.inputs.size() - 1)[place.sample()] : 0;
                run(pass, place, ops::attention_mask_key(key, options.dropout.layer, place.index % place.heads),
                    arguments);
              }
            });
          }};
}

// One query, and the first `seen` rows of a head's cache.
void attend_to_cache(const float* query, Rows<const float> keys, Rows<const float> values, int64_t seen,
                     std::span<float> y, float* weights) {
  const int64_t width = std::ssize(y);
  const float scale = 1 / std::sqrt(static_cast<float>(width));
  for (int64_t row = 0; row < seen; ++row) weights[row] = scale * dot(query, keys[row], width);
  const float exponentials = exponentiate(weights, seen, largest_value(weights, seen), weights);
  std::ranges::fill(y, 0.0F);
  for (int64_t row = 0; row < seen; ++row) add_scaled(values[row], weights[row] / exponentials, width, y.data());
}

}  // namespace

Kernel prepare_attention(const KernelRequest& request) {
  const Precision precision = request.precision;
  Kernel kernel = kernel_over_heads<AttentionForward>(
      request.op_as<ops::Attention>().options, request.outputs[0].shape,
      [=](AttentionForward& pass, const HeadPlace& place, uint64_t mask_key, const KernelArguments& arguments) {
        pass.run(place.in_qkv({arguments.inputs[0], precision}), mask_key, place.in_y({arguments.outputs[0]}).floats(),
                 arguments.output(1) + (place.index * place.tokens));
      });
  kernel.input_precisions = {precision};
  return kernel;
}

Kernel prepare_attention_gradient(const KernelRequest& request) {
  const Precision precision = request.precision;
  Kernel kernel = kernel_over_heads<AttentionBackward>(
      request.op_as<ops::AttentionGradient>().options, request.inputs[0].shape,
      [=](AttentionBackward& pass, const HeadPlace& place, uint64_t mask_key, const KernelArguments& arguments) {
        const Attended attended{.y = place.in_y({arguments.inputs[2]}).floats(),
                                .log_sums = arguments.input(3) + (place.index * place.tokens),
                                .dy = place.in_y({arguments.inputs[0], precision})};
        pass.run(place.in_qkv({arguments.inputs[1], precision}), mask_key, attended,
                 place.in_qkv({arguments.outputs[0]}));
      });
  kernel.input_precisions = {precision, precision};
  return kernel;
}

Kernel prepare_cached_attention(const KernelRequest& request) {
  const int64_t heads = request.op_as<ops::CachedAttention>().heads;
  const Shape& shape = request.outputs[0].shape;
  const int64_t context = request.inputs[1].shape[1];
  const int64_t width = shape[2] / heads;
  const auto run_head = [=](const HeadPlace& place, const KernelArguments& arguments, float* weights) {
    const Projections qkv = place.in_qkv({arguments.inputs[0]});
    const Rows<float> keys = place.in({arguments.outputs[1]}, context, 2, 0).floats();
    const Rows<float> values = keys.from(0, place.features);
    for (int64_t token = 0; token < place.tokens; ++token) {
      const std::span y(place.in_y({arguments.outputs[0]}).floats()[token], width);
      const int64_t position = *arguments.input<int32_t>(2) + token;
      if (position < 0 || position >= context) {
        std::ranges::fill(y, std::numeric_limits<float>::quiet_NaN());
        continue;
      }
      qkv.keys.read(token, 1, width, keys.from(position, 0));
      qkv.values.read(token, 1, width, values.from(position, 0));
      attend_to_cache(qkv.queries.floats()[token], keys, values, position + 1, y, weights);
    }
  };
  const Shards shards(shape[0] * heads);
  return {.workspace_bytes = shards.count() * context * sizeof(float),
          .launch = [=](Stream&, const KernelArguments& arguments) {
            shards.run([&](int64_t shard, int64_t begin, int64_t end) {
              for (HeadPlace place{shape[1], shape[2], heads, begin}; place.index < end; ++place.index) {
                run_head(place, arguments, static_cast<float*>(arguments.workspace) + (shard * context));
              }
            });
          }};
}

}  // namespace lockstep::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace lockstep::cpu {
LOCKSTEP_DISPATCH(prepare_attention, KernelRequest)
LOCKSTEP_DISPATCH(prepare_attention_gradient, KernelRequest)
LOCKSTEP_DISPATCH(prepare_cached_attention, KernelRequest)
}  // namespace lockstep::cpu
#endif
