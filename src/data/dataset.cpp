#include "lockstep/data/dataset.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <limits>
#include <map>
#include <numeric>
#include <optional>

#include "lockstep/core/error.hpp"
#include "lockstep/core/hash.hpp"
#include "lockstep/core/text.hpp"

namespace lockstep {
namespace {

TargetSummary summarize_classes(const Dataset& dataset, int64_t samples) {
  struct Tally {
    int64_t first_id;
    int64_t count = 0;
  };
  std::map<int32_t, Tally> tallies;
  for (int64_t index = 0; index < samples; ++index) {
    const int64_t id = dataset.sample_id(index);
    int32_t label = 0;
    dataset.source().read_target(id, std::as_writable_bytes(std::span(&label, 1)));
    ++tallies.try_emplace(label, Tally{.first_id = id}).first->second.count;
  }
  TargetSummary summary{.lowest = {tallies.begin()->first, tallies.begin()->second.first_id},
                        .highest = {tallies.rbegin()->first, tallies.rbegin()->second.first_id}};
  for (const auto& [label, tally] : tallies) {
    const double frequency = static_cast<double>(tally.count) / static_cast<double>(samples);
    summary.guess_loss -= frequency * std::log(frequency);
  }
  return summary;
}

/// Welford's method, which stays accurate when the mean dwarfs the spread.
struct RunningVariance {
  double count = 0;
  double mean = 0;
  double squared_deviations = 0;

  void add(double value) {
    const double deviation = value - mean;
    mean += deviation / ++count;
    squared_deviations += deviation * (value - mean);
  }
};

/// How many values have each binary exponent. Zeros have the lowest.
class Magnitudes {
 public:
  void add(float value) { ++counts_[exponent_of(value)]; }

  /// Where the wild values begin, if there are any: at most a tenth, about 64 times as large as any other.
  /// A heavy tail has no such gap, and values that are nearly all 0 give no scale to measure one by.
  std::optional<float> wild_from() const {
    constexpr size_t gap = 6;
    const int64_t total = std::accumulate(counts_.begin(), counts_.end(), int64_t{0});
    size_t top = 0;
    for (int64_t seen = counts_[0]; 10 * seen < 9 * total;) seen += counts_[++top];
    if (top == 0) return std::nullopt;
    for (size_t next = top + 1; next < counts_.size(); ++next) {
      if (counts_[next] == 0) continue;
      if (next - top >= gap) return std::bit_cast<float>(static_cast<uint32_t>(next) << mantissa_bits);
      top = next;
    }
    return std::nullopt;
  }

 private:
  static constexpr uint32_t mantissa_bits = 23;
  static size_t exponent_of(float value) { return std::bit_cast<uint32_t>(std::abs(value)) >> mantissa_bits; }

  std::array<int64_t, 256> counts_{};
};

struct Spread {
  double variance = 0;
  Magnitudes magnitudes;  ///< Of each sample's largest element, since the columns may differ in scale.
};

Spread spread_below(float limit, const Dataset& dataset, int64_t samples) {
  Spread spread;
  std::vector<float> target(dataset.spec().target.elements());
  std::vector<RunningVariance> elements(target.size());
  for (int64_t index = 0; index < samples; ++index) {
    dataset.source().read_target(dataset.sample_id(index), std::as_writable_bytes(std::span(target)));
    float largest = 0;
    for (size_t i = 0; i < target.size(); ++i) {
      if (std::isnan(target[i]) || std::abs(target[i]) >= limit) continue;
      elements[i].add(target[i]);
      largest = std::max(largest, std::abs(target[i]));
    }
    spread.magnitudes.add(largest);
  }
  double count = 0;
  double squared_deviations = 0;
  for (const RunningVariance& element : elements) {
    count += element.count;
    squared_deviations += element.squared_deviations;
  }
  spread.variance = squared_deviations / std::max(count, 1.0);
  return spread;
}

// The guards measure losses against this variance. One wild target would make up all of it, and so hide from them.
TargetSummary summarize_values(const Dataset& dataset, int64_t samples) {
  const Spread all = spread_below(std::numeric_limits<float>::infinity(), dataset, samples);
  const std::optional<float> wild = all.magnitudes.wild_from();
  return {.guess_loss = wild ? spread_below(*wild, dataset, samples).variance : all.variance};
}

std::string advise_on_labels(const TargetSummary& targets, int64_t model_classes) {
  const int64_t lowest = targets.lowest.label;
  const int64_t highest = targets.highest.label;
  if (lowest == 1 && highest == model_classes) {
    return fmt::format("The labels run from 1 to {}, but classes count from 0. Subtract 1 from them.", highest);
  }
  if (lowest < 0) return "Number the classes from 0, and remove any samples that have none.";
  return fmt::format("The labels run from {} to {}. Give the last layer {} outputs, or correct the labels.", lowest,
                     highest, highest + 1);
}

}  // namespace

Dataset::Dataset(std::shared_ptr<const SampleSource> source, Selection selection)
    : source_(std::move(source)), selection_(std::make_shared<const Selection>(std::move(selection))) {
  const SourceInfo& info = source_->info();
  const auto& [ids, all_but_these] = *selection_;
  size_ = all_but_these ? info.samples - std::ssize(ids) : std::ssize(ids);
  expect(size_ > 0, "a dataset has samples");
  fingerprint_ = hash_bytes(std::as_bytes(std::span(ids)), all_but_these ? info.fingerprint : ~info.fingerprint);

  const int64_t samples = std::min(size_, info.representative_samples);
  targets_ = spec().target_kind() == TargetKind::classes ? summarize_classes(*this, samples)
                                                         : summarize_values(*this, samples);
}

int64_t Dataset::classes() const {
  return spec().target_kind() == TargetKind::classes ? int64_t{targets_.highest.label} + 1 : 0;
}

int64_t Dataset::sample_id(int64_t index) const {
  expect(index >= 0 && index < size_, "an index lies within its dataset");
  const std::vector<int64_t>& ids = selection_->ids;
  if (!selection_->all_but_these) return ids[index];
  // The k-th id that is left out has ids[k] - k kept samples before it.
  const auto comes_before = [&](const int64_t& id) { return id - (&id - ids.data()) <= index; };
  return index + (std::ranges::partition_point(ids, comes_before) - ids.begin());
}

void Dataset::read(int64_t id, std::span<float> input, std::span<std::byte> target) const {
  expect(id >= 0 && id < source_->info().samples, "a sample's id lies within its file");
  expect(input.size_bytes() == spec().input.bytes() && target.size() == spec().target.bytes(),
         "a sample is read into memory of its size");
  source_->read_input(id, input);
  source_->read_target(id, target);
}

void Dataset::check_labels(int64_t model_classes) const {
  if (spec().target_kind() != TargetKind::classes) return;
  const LabelledSample& suspect = targets_.lowest.label < 0 ? targets_.lowest : targets_.highest;
  if (suspect.label >= 0 && suspect.label < model_classes) return;
  refuse("{}: sample {} has the label {}, which is not a class of a model with {}.\n  {}", source_->info().targets_name,
         suspect.sample_id, suspect.label, count_of(model_classes, "output"),
         advise_on_labels(targets_, model_classes));
}

}  // namespace lockstep
