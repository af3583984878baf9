#if defined(LOCKSTEP_CPU_ATTENTION_BACKWARD) == defined(HWY_TARGET_TOGGLE)
#ifdef LOCKSTEP_CPU_ATTENTION_BACKWARD
#undef LOCKSTEP_CPU_ATTENTION_BACKWARD
#else
#define LOCKSTEP_CPU_ATTENTION_BACKWARD
#endif

#include "backends/cpu/attention/head-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace lockstep::cpu::HWY_NAMESPACE {

/// What the forward pass gave for a head, and the gradient of that.
struct Attended {
  Rows<const float> y;
  const float* log_sums;
  HeadColumns dy;
};

/// Each block's weights are computed again from its scores and the saved log sums.
class AttentionBackward {
 public:
  AttentionBackward(const ops::AttentionOptions& options, Head& head)
      : options_(options),
        head_(head),
        keys_(head.take_tokens(head.longest)),
        values_(head.take_tokens(head.longest)),
        dkeys_(head.take_tokens(head.longest)),
        dvalues_(head.take_tokens(head.longest)),
        queries_(head.take_tokens(block_queries)),
        dy_(head.take_tokens(block_queries)),
        query_lanes_(head.take_lanes(head.width)),
        dy_lanes_(head.take_lanes(head.width)),
        dquery_lanes_(head.take_lanes(head.width)),
        weights_(head.take_lanes(block_keys)),
        dscores_(head.take_lanes(block_keys)) {}

  void run(const Projections& qkv, int64_t tokens, uint64_t mask_key, const Attended& attended,
           const Projections& dqkv) {
    const int64_t width = head_.width;
    qkv.keys.read(0, tokens, width, keys_);
    qkv.values.read(0, tokens, width, values_);
    std::fill_n(dkeys_.data, tokens * dkeys_.step, 0.0F);
    std::fill_n(dvalues_.data, tokens * dvalues_.step, 0.0F);
    for (int64_t first = 0; first < tokens; first += block_queries) {
      const ScoreBlock block(options_, tokens, first);
      const int64_t count = block.queries;
      qkv.queries.read(first, count, width, queries_);
      attended.dy.read(first, count, width, dy_);
      std::copy_n(attended.log_sums + first, count, log_sums_.begin());
      // The softmax's gradient subtracts the mean of dweight under the weights, which comes to dy·y.
      for (int64_t i = 0; i < count; ++i) mean_dweights_[i] = dot(dy_[i], attended.y[first + i], width);
      add_gradients(block, mask_key);
      transpose(dquery_lanes_, width, count, dqkv.queries.floats().from(first, 0));
    }
    dqkv.keys.write(dkeys_, tokens, width);
    dqkv.values.write(dvalues_, tokens, width);
  }

 private:
  void add_gradients(const ScoreBlock& run, uint64_t mask_key) {
    const int64_t width = head_.width;
    scale_rows(queries_, run.queries, width, head_.scale);
    transpose(queries_, run.queries, width, query_lanes_);
    transpose(dy_, run.queries, width, dy_lanes_);
    std::fill_n(dquery_lanes_.data, width * block_queries, 0.0F);
    for_each_key_block(run, [&](const ScoreBlock& block) {
      const int64_t key = block.first_key;
      take_scores(keys_.from(key, 0), query_lanes_.data, {block.keys, width, block.queries}, weights_.data);
      take_scores(values_.from(key, 0), dy_lanes_.data, {block.keys, width, block.queries}, dscores_.data);
      for (int64_t lane = 0; lane < block.queries; lane += lanes) differentiate_softmax(block, lane, mask_key);
      add_for_queries(keys_.from(key, 0), dscores_.data, {width, block.keys, block.queries}, dquery_lanes_.data);
      add_for_keys(dscores_.data, queries_, {block.keys, block.queries, width}, dkeys_.from(key, 0));
      add_for_keys(weights_.data, dy_, {block.keys, block.queries, width}, dvalues_.from(key, 0));
    });
    scale_rows(dquery_lanes_, width, run.queries, head_.scale);
  }

  // Turns scores into weights, and the weights' gradients into the scores'.
  HWY_FLATTEN void differentiate_softmax(ScoreBlock block, int64_t lane, uint64_t mask_key) const {
    const Rows<float> weights{weights_.data + lane, block_queries};
    const Rows<float> dscores{dscores_.data + lane, block_queries};
    const Vector log_sum = hn::LoadU(Floats(), &log_sums_[lane]);
    const Vector mean_dweight = hn::LoadU(Floats(), &mean_dweights_[lane]);
    const bool drops = options_.drops();
    const DropoutMask dropout(options_.dropout, mask_key, block.tokens);
    for (int64_t row = 0; row < block.keys; ++row) {
      const Vector weight = exp_of_negative(block.masked(hn::LoadU(Floats(), weights[row]), row, lane) - log_sum);
      const Vector factor = drops ? dropout.factors(block.mask_index(row, lane)) : splat(1);
      hn::StoreU(weight * hn::MulSub(hn::LoadU(Floats(), dscores[row]), factor, mean_dweight), Floats(), dscores[row]);
      hn::StoreU(weight * factor, Floats(), weights[row]);
    }
  }

  const ops::AttentionOptions& options_;
  const Head& head_;
  Rows<float> keys_;
  Rows<float> values_;
  Rows<float> dkeys_;
  Rows<float> dvalues_;
  Rows<float> queries_;
  Rows<float> dy_;
  Rows<float> query_lanes_;
  Rows<float> dy_lanes_;
  Rows<float> dquery_lanes_;
  Rows<float> weights_;
  Rows<float> dscores_;
  std::array<float, block_queries> log_sums_{};
  std::array<float, block_queries> mean_dweights_{};
};

}  // namespace lockstep::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
