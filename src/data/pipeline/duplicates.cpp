#include "data/pipeline/duplicates.hpp"

#include <algorithm>
#include <bit>
#include <cmath>
#include <limits>
#include <set>
#include <utility>

#include "data/pipeline/workers.hpp"
#include "lockstep/core/hash.hpp"
#include "lockstep/core/random.hpp"

namespace lockstep {
namespace {

// With fewer distinct samples, a holdout of whole groups would be one or two of them.
constexpr int64_t fewest_groups = 8;

/// The values that one input takes.
class Values {
 public:
  void add(double value) {
    if (std::isnan(value)) value = std::numeric_limits<double>::infinity();
    if (listed_.size() <= most_listed && std::ranges::find(listed_, value) == listed_.end()) listed_.push_back(value);
    is_flag_ = is_flag_ && (value == 0 || value == 1);
    ones_ += value == 1 ? 1 : 0;
    if (!std::isfinite(value)) return;
    whole_ = whole_ && value == std::floor(value);
    lowest_ = std::min(lowest_, value);
    highest_ = std::max(highest_, value);
  }

  /// How many it could take: many whole numbers stand for their range, and many fractions for a continuum.
  double choices() const {
    if (listed_.size() <= most_listed) return static_cast<double>(listed_.size());
    return whole_ ? highest_ - lowest_ + 1 : std::numeric_limits<double>::infinity();
  }

  bool is_flag() const { return is_flag_; }
  int64_t ones() const { return ones_; }

 private:
  static constexpr size_t most_listed = 16;

  std::vector<double> listed_;
  bool is_flag_ = true;
  int64_t ones_ = 0;
  bool whole_ = true;
  double lowest_ = std::numeric_limits<double>::max();
  double highest_ = std::numeric_limits<double>::lowest();
};

/// The values that all inputs take.
class Domain {
 public:
  void add(std::span<const double> sample) {
    if (sample.empty()) return;
    inputs_.resize(sample.size());
    set_with_.resize(sample.size(), -1);
    int64_t last_set = -1;
    for (int64_t i = 0; i < std::ssize(sample); ++i) {
      inputs_[i].add(sample[i]);
      if (sample[i] == 1) set_with_[i] = std::max(set_with_[i], std::exchange(last_set, i));
    }
    ++samples_;
  }

  /// How many samples they can form. Adjacent flags that exclude each other are one category, one-hot encoded.
  double combinations() const {
    double product = 1;
    for (int64_t first = 0, end = 0; first < std::ssize(inputs_); first = end) {
      if (!inputs_[first].is_flag()) {
        product *= inputs_[end++].choices();
        continue;
      }
      int64_t categories = 0;
      int64_t ones = 0;
      for (; end < std::ssize(inputs_) && inputs_[end].is_flag() && set_with_[end] < first; ++end) {
        categories += inputs_[end].ones() > 0 ? 1 : 0;
        ones += inputs_[end].ones();
      }
      product *= static_cast<double>(categories + (ones < samples_ ? 1 : 0));
    }
    return product;
  }

  /// Whether several inputs have another value in most samples. One or two may just encode a category.
  bool has_measurements() const {
    const auto varies = [&](const Values& input) { return 2 * input.choices() > static_cast<double>(samples_); };
    return std::ranges::count_if(inputs_, varies) > 2;
  }

 private:
  std::vector<Values> inputs_;
  std::vector<int64_t> set_with_;  ///< For each input, the nearest before it that was 1 in the same sample.
  int64_t samples_ = 0;
};

bool repeats_by_nature(const Inputs& inputs, std::span<const int32_t> firsts, int64_t distinct, int64_t classes) {
  // So many are enough to learn from and to score on without repeats, whatever their values.
  constexpr int64_t many_distinct = 4096;
  if (distinct > many_distinct) return false;
  // Many rows for each city, say, whose other columns describe that city. One that is held out could not be learnt.
  constexpr int64_t many_repeats = 20;
  if (inputs.most_categories == distinct && inputs.samples >= many_repeats * distinct) return true;
  const bool few = distinct < few_distinct;
  if (few && distinct < std::max(fewest_groups, 2 * classes)) return true;
  if (!inputs.values_of) return false;
  Domain domain;
  const auto is_sparse = [&] { return domain.combinations() > 2 * static_cast<double>(distinct); };
  for (int64_t id = 0; id < inputs.samples; ++id) {
    if (firsts[id] != id) continue;
    domain.add(inputs.values_of(id));
    if (!few && is_sparse()) return false;
  }
  return !is_sparse() || !domain.has_measurements();
}

/// Spares large data the pass if a random draw shows next to no variety.
bool is_plainly_repetitive(const Inputs& inputs) {
  constexpr int64_t draws = 4096;
  if (inputs.samples < 4 * draws) return false;
  std::set<uint64_t> seen;
  for (int64_t draw = 0; draw < draws && std::ssize(seen) < fewest_groups; ++draw) {
    seen.insert(inputs.hashes.full(static_cast<int64_t>(random_bits(0, draw) % inputs.samples)));
  }
  return std::ssize(seen) < fewest_groups;
}

void for_each_id(const Inputs& inputs, const std::function<void(int64_t)>& body) {
  constexpr int64_t block = 256;
  Workers(inputs.threads).for_each(divide_up(inputs.samples, block), [&](int64_t index) {
    for (int64_t id = index * block; id < std::min((index + 1) * block, inputs.samples); ++id) body(id);
  });
}

std::vector<uint64_t> hash_samples(const Inputs& inputs) {
  std::vector<uint64_t> hashes(inputs.samples);
  std::vector<bool> in_doubt(inputs.samples, !inputs.hashes.quick);
  if (inputs.hashes.quick) {
    for_each_id(inputs, [&](int64_t id) { hashes[id] = inputs.hashes.quick(id); });
    const std::vector<int32_t> firsts = first_equals(hashes);
    for (int64_t id = 0; id < inputs.samples; ++id) {
      if (firsts[id] != id) in_doubt[id] = in_doubt[firsts[id]] = true;
    }
  }
  for_each_id(inputs, [&](int64_t id) {
    if (in_doubt[id]) hashes[id] = inputs.hashes.full(id);
  });
  return hashes;
}

/// Empty for a corrupt sample, which is reported when training reads it.
std::span<std::byte> read_input(const SampleSource& source, int64_t id, size_t field) try {
  thread_local std::vector<std::byte> input;
  input.resize(source.info().spec.fields[field].type.bytes());
  source.read_field(id, field, input);
  return input;
} catch (const CorruptSample&) {
  return {};
}

template <typename T>
std::vector<double> as_doubles(std::span<std::byte> bytes) {
  const std::span<T> elements = elements_of<T>(bytes);
  return {elements.begin(), elements.end()};
}

}  // namespace

std::vector<int32_t> first_equals(std::span<const uint64_t> hashes) {
  // Open addressing, since a node for each of 10⁸ samples would take gigabytes.
  std::vector<int32_t> slots(std::bit_ceil((hashes.size() * 3 / 2) + 1), -1);
  const size_t mask = slots.size() - 1;
  std::vector<int32_t> firsts(hashes.size());
  for (int32_t index = 0; index < std::ssize(hashes); ++index) {
    size_t slot = hashes[index] & mask;
    while (slots[slot] >= 0 && hashes[slots[slot]] != hashes[index]) slot = (slot + 1) & mask;
    if (slots[slot] < 0) slots[slot] = index;
    firsts[index] = slots[slot];
  }
  return firsts;
}

std::vector<double> values_of_input(const SampleSource& source, int64_t id, size_t field) {
  const DType type = source.info().spec.fields[field].type.dtype;
  const std::span<std::byte> input = read_input(source, id, field);
  if (type == DType::u8) return as_doubles<uint8_t>(input);
  return type == DType::i32 ? as_doubles<int32_t>(input) : as_doubles<float>(input);
}

Inputs inputs_of(const SampleSource& source, SampleHashes hashes, int threads) {
  const size_t fields = source.info().spec.inputs().size();
  if (!hashes.full) {
    hashes.full = [&source, fields](int64_t id) {
      uint64_t hash = 0;
      for (size_t field = 0; field < fields; ++field) {
        const std::span<std::byte> input = read_input(source, id, field);
        if (input.empty()) return random_bits(0, id);
        hash = hash_bytes(input, hash);
      }
      return hash;
    };
  }
  Inputs inputs{.samples = source.info().samples, .hashes = std::move(hashes), .threads = threads};
  if (source.info().spec.is_uneven()) return inputs;
  inputs.values_of = [&source, fields](int64_t id) {
    std::vector<double> values;
    for (size_t field = 0; field < fields; ++field) {
      const std::vector<double> more = values_of_input(source, id, field);
      values.insert(values.end(), more.begin(), more.end());
    }
    return values;
  };
  return inputs;
}

std::vector<int32_t> find_duplicates(const Inputs& inputs, int64_t classes) {
  if (is_plainly_repetitive(inputs)) return {};
  std::vector<int32_t> firsts = first_equals(hash_samples(inputs));
  int64_t distinct = 0;
  for (int64_t id = 0; id < inputs.samples; ++id) distinct += firsts[id] == id ? 1 : 0;
  if (distinct == inputs.samples || repeats_by_nature(inputs, firsts, distinct, classes)) return {};
  return firsts;
}

}  // namespace lockstep
