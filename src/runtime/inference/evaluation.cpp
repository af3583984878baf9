#include <algorithm>
#include <array>
#include <cmath>
#include <cstring>
#include <utility>

#include "lockstep/data/loader.hpp"
#include "lockstep/runtime/inspection.hpp"
#include "lockstep/system/clock.hpp"
#include "runtime/inference/forward_runner.hpp"
#include "runtime/plan/micro_batches.hpp"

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
bool for_each_pass(ForwardRunner& forward, const Dataset& data, StopVote vote,
                   const std::function<void(const Batch&)>& run) {
  const Sampler sampler(
      {.samples = data.size(), .global_batch = forward.replica().workload.global_batch, .shuffle = false});
  Sharding in_order = forward.replica().sharding();
  in_order.dealing.reset();
  Loader loader(data, sampler, in_order);
  for (int64_t step = 1; step <= sampler.steps_per_epoch(); ++step) {
    if (step > 1 && vote.carries()) return false;
    forward.world().advance("reading evaluation data");
    const Batch& batch = loader.fetch(step);
    for (const Shard part : forward_parts(forward.replica().workload, batch.samples))
      run(batch.slice(part.first, part.count));
  }
  return true;
}

bool is_finite(const Batch& samples, const Model& model) {
  const std::vector<Field>& fields = model.sample().fields;
  // A model's own loss may take a NaN for a missing label.
  const size_t checked = model.loss().targets.as_given ? model.sample().target_index() : fields.size();
  for (size_t field = 0; field < checked; ++field) {
    if (fields[field].type.dtype != DType::f32) continue;
    if (!model.accepts(field, elements_of<float>(samples.field(field)))) return false;
  }
  return true;
}

/// Hands `run` a batch of as many samples, which are these rows of `samples`.
void with_rows(const Batch& samples, std::span<const int64_t> rows, const Model& model,
               const std::function<void(const Batch&)>& run) {
  expect(!model.sample().is_uneven(), "the formats refuse a text whose label is not finite");
  SampleArrays arrays(model.sample(), std::ssize(rows));
  std::vector<uint64_t> keys;
  for (const int64_t row : rows) {
    samples.slice(row, 1).copy_to(arrays, std::ssize(keys));
    keys.push_back(samples.keys[row]);
  }
  Batch chosen = samples;
  chosen.arrays = &arrays;
  chosen.first_row = 0;
  chosen.keys = keys;
  run(chosen);
}

/// Adds the counts of the finite samples. As in `Evaluator`, one of them stands in for the others.
void add_counts(ForwardRunner& forward, const Batch& samples, std::span<double> sums) {
  const Model& model = forward.replica().model;
  std::vector<int64_t> rows;
  for (int64_t row = 0; row < samples.samples; ++row) {
    if (is_finite(samples.slice(row, 1), model)) rows.push_back(row);
  }
  if (rows.empty()) return;
  const auto add_times = [&](double factor) {
    with_rows(samples, rows, model, [&](const Batch& chosen) {
      const std::vector<float> counts = forward.count(chosen);
      for (size_t index = 0; index < counts.size(); ++index) sums[index] += factor * counts[index];
    });
  };
  const int64_t stand_ins = samples.samples - std::ssize(rows);
  const int64_t stand_in = rows.front();
  rows.resize(samples.samples, stand_in);
  add_times(1);
  std::ranges::fill(rows, stand_in);
  if (stand_ins > 0) add_times(-static_cast<double>(stand_ins) / static_cast<double>(samples.samples));
}

/// For a loss that divides by counts of the whole batch, which here is all the data. Returns false if the vote ended
/// it.
bool count_whole_set(ForwardRunner& forward, const Dataset& data, const std::function<bool()>& wants_stop) {
  std::vector<double> sums(forward.replica().model.batch_counts(Pass::evaluate));
  if (sums.empty()) return true;
  const auto add = [&](const Batch& samples) { add_counts(forward, samples, sums); };
  if (!for_each_pass(forward, data, {forward.world(), wants_stop}, add)) return false;
  forward.world().sum(sums, "the counts of the evaluation's loss");
  forward.set_whole_counts(std::vector<float>(sums.begin(), sums.end()));
  return true;
}

constexpr std::array summed_fields{&ops::LossSums::loss, &ops::LossSums::targets, &ops::LossSums::hits,
                                   &ops::LossSums::count};

class Evaluator {
 public:
  Evaluator(ForwardRunner& forward, const OutputReader& read)
      : forward_(forward), read_(read), excess_(model().loss_names().size()) {
    forward.clear_loss_sums();
  }

  void add(const Batch& samples) {
    if (!is_finite(samples, model())) return add_finite_ones(samples);
    forward_.evaluate(samples);
    if (read_) read_(samples, forward_.outputs(samples.samples));
  }

  /// Collective.
  Evaluation finish() {
    constexpr std::string_view purpose = "the end of the evaluation";
    Evaluation result{.sums = forward_.loss_sums()};
    std::vector<double> sums;
    for (size_t loss = 0; loss < excess_.size(); ++loss) {
      for (const auto field : summed_fields) sums.push_back(result.sums[loss].*field - excess_[loss].*field);
    }
    sums.push_back(static_cast<double>(left_out_));
    forward_.world().sum(sums, purpose);
    auto next = sums.begin();
    for (ops::LossSums& total : result.sums) {
      for (const auto field : summed_fields) total.*field = *next++;
    }
    result.left_out = std::llround(*next);
    if (result.left_out == 0) return result;

    std::vector<int64_t>& ids = result.first_left_out;
    const std::string_view bytes(reinterpret_cast<const char*>(first_ids_.data()), first_ids_.size() * sizeof(int64_t));
    for (const std::string& theirs : forward_.world().all_gather(bytes, purpose)) {
      for (size_t at = 0; at < theirs.size(); at += sizeof(int64_t))
        std::memcpy(&ids.emplace_back(), theirs.data() + at, sizeof(int64_t));
    }
    std::ranges::sort(ids);
    ids.resize(std::min(ids.size(), most_named));
    return result;
  }

 private:
  static constexpr size_t most_named = 8;

  const Model& model() const { return forward_.replica().model; }

  void queue_rows(const Batch& samples, std::span<const int64_t> rows) {
    with_rows(samples, rows, model(), [&](const Batch& chosen) { forward_.evaluate(chosen); });
  }

  // A plan takes a fixed number of samples. So a finite one stands in for the others, and a second pass of that one
  // alone shows how much to take off the sums again.
  void add_finite_ones(const Batch& samples) {
    std::vector<int64_t> finite;
    for (int64_t row = 0; row < samples.samples; ++row) {
      if (is_finite(samples.slice(row, 1), model())) {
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
      const std::span outputs = forward_.outputs(samples.samples);
      const size_t width = outputs.size() / rows.size();
      for (size_t i = 0; i < finite.size(); ++i) read_(samples.slice(finite[i], 1), outputs.subspan(i * width, width));
    }

    const std::vector<ops::LossSums> before = forward_.loss_sums();
    std::ranges::fill(rows, finite.front());
    queue_rows(samples, rows);
    const std::vector<ops::LossSums> after = forward_.loss_sums();
    const auto all = static_cast<double>(rows.size());
    const auto stand_ins = static_cast<double>(rows.size() - finite.size());
    for (size_t loss = 0; loss < excess_.size(); ++loss) {
      for (const auto field : summed_fields)
        excess_[loss].*field += (after[loss].*field - before[loss].*field) / all * (all + stand_ins);
    }
  }

  ForwardRunner& forward_;
  const OutputReader& read_;
  std::vector<ops::LossSums> excess_;  ///< By loss.
  int64_t left_out_ = 0;
  std::vector<int64_t> first_ids_;
};

}  // namespace

void predict(Runtime& runtime, const Dataset& data, const OutputReader& read) {
  ForwardRunner& forward = runtime.forward();
  expect(data.size() == forward.replica().workload.predict_samples, "the prediction's batch sizes were compiled");
  for_each_pass(forward, data, {forward.world(), {}}, [&](const Batch& samples) {
    forward.predict(samples);
    read(samples, forward.outputs(samples.samples));
  });
}

std::optional<Evaluation> evaluate(Runtime& runtime, const Dataset& data, const OutputReader& read,
                                   const std::function<bool()>& wants_stop) {
  ForwardRunner& forward = runtime.forward();
  expect(data.size() == forward.replica().workload.eval_samples, "the evaluation's batch sizes were compiled");
  expect(!read || runtime.model().objective().metrics_read_outputs(), "the evaluation gives the outputs that are read");
  if (!count_whole_set(forward, data, wants_stop)) return std::nullopt;
  Evaluator evaluator(forward, read);
  const auto add = [&](const Batch& samples) { evaluator.add(samples); };
  if (for_each_pass(forward, data, {forward.world(), wants_stop}, add)) return evaluator.finish();
  forward.device_queue().finish();
  return std::nullopt;
}

}  // namespace lockstep
