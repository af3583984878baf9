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

// Where one query head of one sequence lies in the op's tensors.
struct HeadPlace {
  int64_t kv_head() const { return head / layout.group(); }

  HeadColumns in(Elements tensor, int64_t pitch, int64_t offset, int64_t its_head) const {
    return {tensor.from((sequence.start * pitch) + offset + (its_head * layout.head_width)), pitch};
  }
  HeadColumns in_y(Elements y) const { return in(y, layout.width(), 0, head); }
  Projections in_qkv(std::span<void* const> qkv, Precision precision = Precision::fp32) const {
    const auto in_part = [&](const ops::AttentionPart& part, int64_t its_head) {
      return in({qkv[part.tensor], precision}, part.pitch, part.offset, its_head);
    };
    return {in_part(layout.queries, head), in_part(layout.keys, kv_head()), in_part(layout.values, kv_head())};
  }
  int64_t log_sums() const { return layout.log_sums_of(sequence, head); }
  // In the rows of no sequence that follow this one.
  void clear_gap(const HeadColumns& columns) const { columns.clear(sequence.length, sequence.room, layout.head_width); }

  const ops::AttentionLayout& layout;
  ops::Sequence sequence;
  int64_t sample;
  int64_t head;
};

// Visits the heads that fall to one of `shards` threads, which all get about the same work.
template <typename Visit>
void for_each_head(const ops::AttentionLayout& layout, const ops::SequenceInputs& inputs, int64_t shard, int64_t shards,
                   const Visit& visit) {
  const auto cost = [&](int64_t sample) {
    const int64_t length = layout.sequence(inputs, sample).length;
    return 1 + (length * (length - layout.first_seen(length) + block_keys));
  };
  int64_t total = 0;
  for (int64_t sample = 0; sample < layout.sequences; ++sample) total += layout.heads * cost(sample);
  const int64_t begin = total * shard / shards;
  const int64_t end = total * (shard + 1) / shards;
  for (int64_t sample = 0, done = 0; sample < layout.sequences && done < end; ++sample) {
    const int64_t each = cost(sample);
    for (int64_t head = 0; head < layout.heads; ++head, done += each) {
      const int64_t middle = done + (each / 2);
      if (middle >= begin && middle < end) visit(HeadPlace{layout, layout.sequence(inputs, sample), sample, head});
    }
  }
}

// Runs a pass over each head. Heads share no sums, so threads change no bit.
template <typename Pass>
class OverHeads {
 public:
  OverHeads(const ops::AttentionOptions& options, const ops::AttentionLayout& layout)
      : options_(options), layout_(layout), shards_(layout.sequences * layout.heads) {
    Head measured(layout, nullptr);
    const Pass measuring(options, measured);
    shard_floats_ = measured.floats_taken();
  }

  int64_t scratch_floats() const { return shards_.count() * shard_floats_; }

  // Calls `run_head(pass, place, mask key)`.
  template <typename Run>
  void run(const ops::SequenceInputs& inputs, void* scratch, const Run& run_head) const {
    shards_.run([&](int64_t shard, int64_t, int64_t) {
      Head head(layout_, static_cast<float*>(scratch) + (shard * shard_floats_));
      Pass pass(options_, head);
      for_each_head(layout_, inputs, shard, shards_.count(), [&](const HeadPlace& place) {
        const uint64_t key = layout_.drops ? inputs.random_keys[place.sample] : 0;
        run_head(pass, place, ops::attention_mask_key(key, options_.dropout.layer, place.head));
      });
    });
  }

 private:
  ops::AttentionOptions options_;
  ops::AttentionLayout layout_;
  Shards shards_;
  int64_t shard_floats_ = 0;
};

// Sums what each query head of a group gave its keys and values: `by_head` is [rows, 2, heads, head's width].
void sum_groups(const ops::AttentionLayout& layout, const float* by_head, std::span<void* const> dqkv) {
  parallel_for_each(layout.rows, 2 * layout.width(), [&](int64_t row) {
    const float* term = by_head + (row * 2 * layout.width());
    for (const ops::AttentionPart& part : {layout.keys, layout.values}) {
      float* sums = static_cast<float*>(dqkv[part.tensor]) + (row * part.pitch) + part.offset;
      std::fill_n(sums, layout.kv_width(), 0.0F);
      for (int64_t head = 0; head < layout.heads; ++head, term += layout.head_width) {
        add_scaled(term, 1, layout.head_width, sums + (head / layout.group() * layout.head_width));
      }
    }
  });
}

// One query, and the first `seen` of these rows of a head's cache.
void attend_to_cache(const float* query, Rows<const float> keys, Rows<const float> values, int64_t seen, float scale,
                     std::span<float> y, float* weights) {
  const int64_t width = std::ssize(y);
  for (int64_t row = 0; row < seen; ++row) weights[row] = scale * dot(query, keys[row], width);
  const float exponentials = exponentiate(weights, seen, largest_value(weights, seen), weights);
  std::ranges::fill(y, 0.0F);
  for (int64_t row = 0; row < seen; ++row) add_scaled(values[row], weights[row] / exponentials, width, y.data());
}

// Stores the new tokens' keys and values, which come after `first` others.
void extend_cache(const ops::AttentionLayout& layout, std::span<void* const> qkv, int64_t first, int64_t context,
                  float* cache) {
  for (int64_t row = 0; row < layout.rows; ++row) {
    const int64_t position = first + (row % layout.longest);
    if (position < 0 || position >= context) continue;
    float* to = cache + (((row / layout.longest * context) + position) * 2 * layout.kv_width());
    for (const ops::AttentionPart& part : {layout.keys, layout.values}) {
      to = std::copy_n(static_cast<const float*>(qkv[part.tensor]) + (row * part.pitch) + part.offset,
                       layout.kv_width(), to);
    }
  }
}

}  // namespace

Kernel prepare_attention(const KernelRequest& request) {
  const ops::AttentionOptions& options = request.op_as<ops::Attention>().options;
  const ops::AttentionLayout layout(options, request.inputs);
  const OverHeads<AttentionForward> heads(options, layout);
  const auto launch = [=, precision = request.precision](Stream&, const KernelArguments& arguments) {
    heads.run(layout.sequence_inputs(arguments.inputs), arguments.workspace,
              [&](AttentionForward& pass, const HeadPlace& place, uint64_t mask_key) {
                const HeadColumns y = place.in_y({arguments.outputs[0]});
                float* log_sums = arguments.output(1) + place.log_sums();
                pass.run(place.in_qkv(arguments.inputs, precision), place.sequence.length, mask_key, y.floats(),
                         log_sums);
                place.clear_gap(y);
                std::fill(log_sums + place.sequence.length, log_sums + place.sequence.room, 0.0F);
              });
  };
  return {.input_precisions = std::vector(layout.tensors, request.precision),
          .workspace_bytes = heads.scratch_floats() * sizeof(float),
          .launch = launch};
}

Kernel prepare_attention_gradient(const KernelRequest& request) {
  constexpr size_t qkv_input = ops::AttentionGradient::qkv_input;
  const ops::AttentionOptions& options = request.op_as<ops::AttentionGradient>().options;
  const ops::AttentionLayout layout(options, std::span(request.inputs).subspan(qkv_input));
  const OverHeads<AttentionBackward> heads(options, layout);
  // A group's heads run apart, so that a few long sequences still keep many threads busy.
  const int64_t by_head_pitch = layout.group() > 1 ? 2 * layout.width() : 0;
  const auto launch = [=, precision = request.precision](Stream&, const KernelArguments& arguments) {
    const auto qkv = std::span(arguments.inputs).subspan(qkv_input);
    float* by_head = static_cast<float*>(arguments.workspace) + heads.scratch_floats();
    heads.run(layout.sequence_inputs(qkv), arguments.workspace,
              [&](AttentionBackward& pass, const HeadPlace& place, uint64_t mask_key) {
                const Attended attended{.y = place.in_y({arguments.inputs[1]}).floats(),
                                        .log_sums = arguments.input(2) + place.log_sums(),
                                        .dy = place.in_y({arguments.inputs[0], precision})};
                Projections dqkv = place.in_qkv(arguments.outputs);
                if (by_head_pitch > 0) {
                  dqkv.keys = place.in({by_head}, by_head_pitch, 0, place.head);
                  dqkv.values = place.in({by_head}, by_head_pitch, layout.width(), place.head);
                }
                pass.run(place.in_qkv(qkv, precision), place.sequence.length, mask_key, attended, dqkv);
                for (const HeadColumns& part : {dqkv.queries, dqkv.keys, dqkv.values}) place.clear_gap(part);
              });
    if (by_head_pitch > 0) sum_groups(layout, by_head, arguments.outputs);
  };
  std::vector precisions{request.precision, Precision::fp32, Precision::fp32};
  precisions.resize(qkv_input + layout.tensors, request.precision);
  return {.input_precisions = precisions,
          .workspace_bytes = (heads.scratch_floats() + (layout.rows * by_head_pitch)) * sizeof(float),
          .launch = launch};
}

Kernel prepare_cached_attention(const KernelRequest& request) {
  constexpr size_t qkv_input = ops::CachedAttention::qkv_input;
  const ops::AttentionLayout layout(request.op_as<ops::CachedAttention>().options,
                                    std::span(request.inputs).subspan(qkv_input));
  const int64_t context = request.inputs[0].shape[1];
  const auto run_head = [=](const HeadPlace& place, const KernelArguments& arguments, float* weights) {
    const Rows<float> queries = place.in_qkv(std::span(arguments.inputs).subspan(qkv_input)).queries.floats();
    const Rows<float> keys = Rows<float>{arguments.output(1), 2 * layout.kv_width()}.from(
        place.sample * context, place.kv_head() * layout.head_width);
    for (int64_t token = 0; token < layout.longest; ++token) {
      const std::span y(place.in_y({arguments.outputs[0]}).floats()[token], layout.head_width);
      const int64_t position = *arguments.input<int32_t>(1) + token;
      if (position < 0 || position >= context) {
        std::ranges::fill(y, std::numeric_limits<float>::quiet_NaN());
        continue;
      }
      const int64_t first = layout.first_seen(position);
      attend_to_cache(queries[token], keys.from(first, 0), keys.from(first, layout.kv_width()), position + 1 - first,
                      layout.scale, y, weights);
    }
  };
  const Shards shards(layout.sequences * layout.heads);
  return {.workspace_bytes = shards.count() * context * sizeof(float),
          .launch = [=](Stream&, const KernelArguments& arguments) {
            extend_cache(layout, std::span(arguments.inputs).subspan(qkv_input), *arguments.input<int32_t>(1), context,
                         arguments.output(1));
            shards.run([&](int64_t shard, int64_t, int64_t) {
              for_each_head(layout, {}, shard, shards.count(), [&](const HeadPlace& place) {
                run_head(place, arguments, static_cast<float*>(arguments.workspace) + (shard * context));
              });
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
