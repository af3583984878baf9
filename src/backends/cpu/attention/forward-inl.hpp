#if defined(LOCKSTEP_CPU_ATTENTION_FORWARD) == defined(HWY_TARGET_TOGGLE)
#ifdef LOCKSTEP_CPU_ATTENTION_FORWARD
#undef LOCKSTEP_CPU_ATTENTION_FORWARD
#else
#define LOCKSTEP_CPU_ATTENTION_FORWARD
#endif

#include "backends/cpu/attention/head-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace lockstep::cpu::HWY_NAMESPACE {

/// The softmax is taken as the keys go by: whenever a query's largest score grows, its sums so far are scaled down.
class AttentionForward {
 public:
  AttentionForward(const ops::AttentionOptions& options, Head& head)
      : options_(options),
        head_(head),
        keys_(head.take_tokens(head.longest)),
        values_(head.take_tokens(head.longest)),
        queries_(head.take_tokens(block_queries)),
        query_lanes_(head.take_lanes(head.width)),
        sums_(head.take_lanes(head.width)),
        weights_(head.take_lanes(block_keys)) {}

  void run(const Projections& qkv, int64_t tokens, uint64_t mask_key, Rows<float> y, float* log_sums) {
    const int64_t width = head_.width;
    qkv.keys.read(0, tokens, width, keys_);
    qkv.values.read(0, tokens, width, values_);
    for (int64_t first = 0; first < tokens; first += block_queries) {
      const ScoreBlock block(options_, tokens, first);
      const int64_t count = block.queries;
      qkv.queries.read(first, count, width, queries_);
      attend(block, mask_key);
      transpose(sums_, width, count, y.from(first, 0));
      for (int64_t i = 0; i < count; ++i) log_sums[first + i] = largest_[i] + std::log(exponentials_[i]);
    }
  }

 private:
  void attend(const ScoreBlock& run, uint64_t mask_key) {
    const int64_t width = head_.width;
    scale_rows(queries_, run.queries, width, head_.scale);
    transpose(queries_, run.queries, width, query_lanes_);
    std::fill_n(sums_.data, width * block_queries, 0.0F);
    largest_.fill(-infinity);
    exponentials_.fill(0);
    for_each_key_block(run, [&](const ScoreBlock& block) {
      take_scores(keys_.from(block.first_key, 0), query_lanes_.data, {block.keys, width, block.queries}, weights_.data);
      for (int64_t lane = 0; lane < block.queries; lane += lanes) weigh(block, lane, mask_key);
      add_for_queries(values_.from(block.first_key, 0), weights_.data, {width, block.keys, block.queries}, sums_.data);
    });
    for (int64_t lane = 0; lane < run.queries; lane += lanes) {
      scale_sums(lane, splat(1) / hn::LoadU(Floats(), &exponentials_[lane]));
    }
  }

  HWY_FLATTEN void weigh(ScoreBlock block, int64_t lane, uint64_t mask_key) {
    const Rows<float> weights{weights_.data + lane, block_queries};
    const auto score = [&](int64_t row) { return block.masked(hn::LoadU(Floats(), weights[row]), row, lane); };
    const Vector largest_before = hn::LoadU(Floats(), &largest_[lane]);
    Vector largest = largest_before;
    for (int64_t row = 0; row < block.keys; ++row) largest = hn::Max(largest, score(row));

    const bool drops = options_.drops();
    const DropoutMask dropout(options_.dropout, mask_key, block.tokens);
    Vector exponentials = zeros();
    for (int64_t row = 0; row < block.keys; ++row) {
      Vector weight = exp_of_negative(score(row) - largest);
      exponentials += weight;
      if (drops) weight *= dropout.factors(block.mask_index(row, lane));
      hn::StoreU(weight, Floats(), weights[row]);
    }

    const Vector shrink = exp_of_negative(largest_before - largest);
    if (block.first_key > 0) scale_sums(lane, shrink);
    hn::StoreU(hn::MulAdd(hn::LoadU(Floats(), &exponentials_[lane]), shrink, exponentials), Floats(),
               &exponentials_[lane]);
    hn::StoreU(largest, Floats(), &largest_[lane]);
  }

  HWY_INLINE void scale_sums(int64_t lane, Vector factors) const {
    float* sums = sums_.data + lane;
    for (int64_t rows = head_.width; rows > 0; --rows, sums += block_queries) {
      hn::StoreU(hn::LoadU(Floats(), sums) * factors, Floats(), sums);
    }
  }

  const ops::AttentionOptions& options_;
  const Head& head_;
  Rows<float> keys_;
  Rows<float> values_;
  Rows<float> queries_;
  Rows<float> query_lanes_;
  Rows<float> sums_;
  Rows<float> weights_;
  std::array<float, block_queries> largest_{};
  std::array<float, block_queries> exponentials_{};
};

}  // namespace lockstep::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
