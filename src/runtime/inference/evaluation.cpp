#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <cstring>
#include <utility>

#include "lockstep/data/loader.hpp"
#include "lockstep/runtime/inspection.hpp"
#include "lockstep/system/clock.hpp"
#include "runtime/resources.hpp"

namespace lockstep {
namespace {

/// Lets the ranks agree to stop, about ten times a second however long a batch takes.
class StopVote {
 public:
  StopVote(World& world, std::function<bool()> wants_stop) : world_(world), wants_stop_(std::move(wants_stop)) {}

  /// Every rank calls it once a batch.
  bool carries() {
    if (!wants_stop_ || ++batches_ < stride_) return false;
    // An evaluation that is over within this time is not worth doing again.
    constexpr double grace_s = 0.5;
    std::array sums{wants_stop_() && begun_.seconds() > grace_s ? 1.0 : 0.0, since_vote_.seconds()};
    world_.sum(sums, "the evaluation's check for a stop");
    const double seconds = sums[1] / world_.size();
    if (seconds < 0.05) stride_ *= 2;
    if (seconds > 0.2) stride_ = std::max<int64_t>(stride_ / 2, 1);
    batches_ = 0;
    since_vote_ = {};
    return sums[0] > 0;
  }

 private:
  World& world_;
  std::function<bool()> wants_stop_;
  Stopwatch begun_;
  Stopwatch since_vote_;
  int64_t stride_ = 1;
  int64_t batches_ = 0;
};

/// Hands `run` this rank's part of each pass. Returns false if the vote ended it early.
bool for_each_pass(Resources& resources, const Dataset& data, StopVote vote,
                   const std::function<void(const Batch&)>& run) {
  const Sampler sampler({.samples = data.size(), .global_batch = resources.workload.global_batch, .shuffle = false});
  Loader loader(data, sampler, resources.sharding);
  for (int64_t step = 1; step <= sampler.steps_per_epoch(); ++step) {
    if (step > 1 && vote.carries()) return false;
    resources.world.advance("reading evaluation data");
    const Batch& batch = loader.fetch(step);
    for (const Share part : forward_parts(resources.workload, batch.samples)) run(batch.slice(part.first, part.count));
  }
  return true;
}

std::span<const float> download_outputs(Resources& resources, int64_t samples, std::vector<float>& outputs) {
  outputs.resize(samples * element_count(resources.model.output_shape()));
  resources.queue.download(std::as_writable_bytes(std::span(outputs)), resources.outputs->data());
  return outputs;
}

bool is_finite(const Batch& samples, const Model& model) {
  const std::vector<Field>& fields = model.sample().fields;
  for (size_t field = 0; field < fields.size(); ++field) {
    if (fields[field].type.dtype == DType::f32 && !all_finite(elements_of<float>(samples.field(field)))) return false;
  }
  return true;
}

class Evaluator {
 public:
  Evaluator(Resources& resources, const OutputReader& read) : resources_(resources), read_(read) {
    resources.queue.stream().zero(resources.inspected->data(), sizeof(ops::LossSums));
  }

  void add(const Batch& samples) {
    if (!is_finite(samples, resources_.model)) return add_finite_ones(samples);
    queue(samples);
    if (read_) read_(samples, download_outputs(resources_, samples.samples, outputs_));
  }

  /// Collective.
  Evaluation finish() {
    constexpr std::string_view purpose = "the end of the evaluation";
    const ops::LossSums mine = tally();
    std::array sums{mine.loss - excess_.loss, mine.targets - excess_.targets, mine.hits - excess_.hits,
                    static_cast<double>(left_out_)};
    resources_.world.sum(sums, purpose);
    Evaluation result{.sums = {.loss = sums[0], .targets = sums[1], .hits = sums[2]},
                      .left_out = std::llround(sums[3])};
    if (result.left_out == 0) return result;

    std::vector<int64_t>& ids = result.first_left_out;
    const std::string_view bytes(reinterpret_cast<const char*>(first_ids_.data()), first_ids_.size() * sizeof(int64_t));
    for (const std::string& theirs : resources_.world.all_gather(bytes, purpose)) {
      for (size_t at = 0; at < theirs.size(); at += sizeof(int64_t))
        std::memcpy(&ids.emplace_back(), theirs.data() + at, sizeof(int64_t));
    }
    std::ranges::sort(ids);
    ids.resize(std::min(ids.size(), most_named));
    return result;
  }

 private:
  static constexpr size_t most_named = 8;

  ops::LossSums tally() const {
    return resources_.queue.download(reinterpret_cast<const ops::LossSums*>(resources_.inspected->data()));
  }

  void queue(const Batch& samples) {
    resources_.queue_forward(resources_.plans.evaluation.at(samples.samples), samples, {0, samples.samples},
                             std::array<void*, 2>{resources_.inspected->data(), resources_.outputs->data()});
  }

  void queue_rows(const Batch& samples, std::span<const int64_t> rows) {
    SampleArrays arrays(resources_.model.sample(), std::ssize(rows));
    std::vector<uint64_t> keys;
    for (const int64_t row : rows) {
      samples.slice(row, 1).copy_to(arrays, std::ssize(keys));
      keys.push_back(samples.keys[row]);
    }
    Batch chosen = samples;
    chosen.arrays = &arrays;
    chosen.first_row = 0;
    chosen.keys = keys;
    queue(chosen);
  }

  // A plan takes a fixed number of samples. So a finite one stands in for the others, and a second pass of that one
  // alone shows how much to take off the sums again.
  void add_finite_ones(const Batch& samples) {
    std::vector<int64_t> finite;
    for (int64_t row = 0; row < samples.samples; ++row) {
      if (is_finite(samples.slice(row, 1), resources_.model)) {
        finite.push_back(row);
      } else if (std::cmp_less(left_out_++, most_named)) {
        first_ids_.push_back(samples.sample_ids[row]);
      }
    }
    if (finite.empty()) return;

    std::vector<int64_t> rows = finite;
    rows.resize(samples.samples, finite.front());
    queue_rows(samples, rows);
    if (read_) {
      const std::span outputs = download_outputs(resources_, samples.samples, outputs_);
      const size_t width = outputs.size() / rows.size();
      for (size_t i = 0; i < finite.size(); ++i) read_(samples.slice(finite[i], 1), outputs.subspan(i * width, width));
    }

    const ops::LossSums before = tally();
    std::ranges::fill(rows, finite.front());
    queue_rows(samples, rows);
    const ops::LossSums after = tally();
    const auto all = static_cast<double>(rows.size());
    const auto stand_ins = static_cast<double>(rows.size() - finite.size());
    for (double ops::LossSums::* sum : {&ops::LossSums::loss, &ops::LossSums::targets, &ops::LossSums::hits})
      excess_.*sum += (after.*sum - before.*sum) / all * (all + stand_ins);
  }

  Resources& resources_;
  const OutputReader& read_;
  std::vector<float> outputs_;
  ops::LossSums excess_{};
  int64_t left_out_ = 0;
  std::vector<int64_t> first_ids_;
};

}  // namespace

bool all_finite(std::span<const float> values) {
  // With no branch and no early end, the compiler vectorises it.
  constexpr uint32_t exponent = 0x7F80'0000;
  uint32_t found = 0;
  for (const float value : values) found |= (std::bit_cast<uint32_t>(value) & exponent) == exponent ? 1U : 0U;
  return found == 0;
}

void predict(Runtime& runtime, const Dataset& data, const OutputReader& read) {
  Resources& resources = runtime.resources();
  expect(data.size() == resources.workload.predict_samples, "the prediction's batch sizes were compiled");
  std::vector<float> outputs;
  for_each_pass(resources, data, {resources.world, {}}, [&](const Batch& samples) {
    resources.queue_forward(resources.plans.prediction.at(samples.samples), samples, {0, samples.samples},
                            std::array<void*, 1>{resources.outputs->data()});
    read(samples, download_outputs(resources, samples.samples, outputs));
  });
}

std::optional<Evaluation> evaluate(Runtime& runtime, const Dataset& data, const OutputReader& read,
                                   const std::function<bool()>& wants_stop) {
  Resources& resources = runtime.resources();
  expect(data.size() == resources.workload.eval_samples, "the evaluation's batch sizes were compiled");
  expect(!read || evaluates_with_outputs(resources.model), "the evaluation gives the outputs that are read");
  Evaluator evaluator(resources, read);
  const auto add = [&](const Batch& samples) { evaluator.add(samples); };
  if (for_each_pass(resources, data, {resources.world, wants_stop}, add)) return evaluator.finish();
  resources.queue.finish();
  return std::nullopt;
}

}  // namespace lockstep
