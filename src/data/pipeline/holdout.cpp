#include "data/pipeline/holdout.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <map>
#include <tuple>

#include "lockstep/core/error.hpp"
#include "lockstep/core/hash.hpp"
#include "lockstep/core/random.hpp"
#include "lockstep/core/text.hpp"

namespace lockstep {
namespace {

// The chosen ids are kept in memory, and choosing them reads every label twice.
constexpr int64_t most_samples = 1'000'000'000;

struct Stratum {
  int64_t samples_left = 0;
  int64_t wanted = 0;
  int64_t duplicates = 0;  ///< The samples that have a duplicate.
  int64_t duplicates_taken = 0;
};

using Strata = std::map<int32_t, Stratum>;

/// A sample that has a duplicate.
struct Duplicate {
  uint64_t lot = 0;  ///< Its group's alone.
  int32_t label = 0;
  int32_t id = 0;
};

/// All the duplicates of one input, by label.
using Group = std::span<const Duplicate>;

Strata apportion(const Population& population, const SourceRequest& request) {
  Strata strata;
  for (int64_t id = 0; id < population.samples; ++id) ++strata[population.class_of(id)].samples_left;

  // Round the running total, not each class: many small classes would all round the same way.
  double owed = 0;
  for (auto& [label, stratum] : strata) {
    if (request.targets.ignores(label)) continue;  // There is nothing to score on these.
    const double exact = request.holdout * static_cast<double>(stratum.samples_left);
    const auto fewest = static_cast<int64_t>(std::floor(exact));
    const int64_t rounded = std::clamp<int64_t>(std::llround(exact + owed), fewest, std::llround(std::ceil(exact)));
    stratum.wanted = std::min(rounded, stratum.samples_left - 1);
    owed += exact - static_cast<double>(stratum.wanted);
  }
  return strata;
}

/// In the order of their lots.
std::vector<Duplicate> list_duplicates(const Population& population, std::span<const int32_t> firsts, uint64_t key) {
  std::vector<bool> has_duplicate(firsts.size());
  for (int32_t id = 0; id < std::ssize(firsts); ++id) {
    if (firsts[id] != id) has_duplicate[firsts[id]] = true;
  }
  std::vector<Duplicate> duplicates;
  for (int32_t id = 0; id < std::ssize(firsts); ++id) {
    if (!has_duplicate[firsts[id]]) continue;
    duplicates.push_back({.lot = random_bits(key, ~firsts[id]), .label = population.class_of(id), .id = id});
  }
  std::ranges::sort(duplicates, {},
                    [](const Duplicate& duplicate) { return std::tuple(duplicate.lot, duplicate.label); });
  return duplicates;
}

/// Calls `visit` with each run of duplicates that agree in `field`.
template <typename Field, typename Visit>
void for_each_run(Group duplicates, Field field, const Visit& visit) {
  for (size_t start = 0, end = 0; start < duplicates.size(); start = end) {
    while (end < duplicates.size() && duplicates[end].*field == duplicates[start].*field) ++end;
    visit(duplicates.subspan(start, end - start));
  }
}

/// Whether taking it brings the duplicates of its classes nearer to their fraction, and leaves each class a sample.
bool fits(Group group, const Strata& strata) {
  double gain = 0;
  bool leaves_some = true;
  for_each_run(group, &Duplicate::label, [&](Group alike) {
    const Stratum& stratum = strata.at(alike.front().label);
    const double due =
        static_cast<double>(stratum.wanted * stratum.duplicates) / static_cast<double>(stratum.samples_left);
    const double lacking = due - static_cast<double>(stratum.duplicates_taken);
    gain += std::abs(lacking) - std::abs(lacking - static_cast<double>(alike.size()));
    leaves_some = leaves_some && stratum.duplicates_taken + std::ssize(alike) < stratum.samples_left;
  });
  return gain > 0 && leaves_some;
}

/// Whether it has a class that would else go unscored, and leaves half of each class.
bool fills_a_gap(Group group, const Strata& strata) {
  bool needed = false;
  bool leaves_half = true;
  for_each_run(group, &Duplicate::label, [&](Group alike) {
    const Stratum& stratum = strata.at(alike.front().label);
    needed =
        needed || (stratum.wanted > 0 && stratum.duplicates_taken == 0 && stratum.duplicates == stratum.samples_left);
    leaves_half = leaves_half && 2 * (stratum.duplicates_taken + std::ssize(alike)) <= stratum.samples_left;
  });
  return needed && leaves_half;
}

/// Takes whole groups, and leaves in `strata` what is to be drawn from the samples without a duplicate.
std::vector<int64_t> take_groups(std::span<const Duplicate> duplicates, Strata& strata, double fraction) {
  for (const Duplicate& duplicate : duplicates) ++strata.at(duplicate.label).duplicates;
  std::vector<int64_t> ids;
  const auto take = [&](Group group) {
    for (const Duplicate& duplicate : group) {
      ids.push_back(duplicate.id);
      ++strata.at(duplicate.label).duplicates_taken;
    }
  };
  std::vector<Group> passed_over;
  for_each_run(duplicates, &Duplicate::lot,
               [&](Group group) { fits(group, strata) ? take(group) : passed_over.push_back(group); });

  // A class that was oversampled has only groups that are larger than its fraction.
  int64_t lacking = 0;
  for (const auto& [label, stratum] : strata) {
    if (stratum.duplicates == stratum.samples_left) lacking += stratum.wanted - stratum.duplicates_taken;
  }
  std::ranges::sort(passed_over, {}, [](Group group) { return std::pair(group.size(), group.front().lot); });
  for (const Group group : passed_over) {
    if (lacking <= 0 || !fills_a_gap(group, strata)) continue;
    take(group);
    lacking -= std::ssize(group);
  }

  for (auto& [label, stratum] : strata) {
    if (stratum.duplicates == 0) continue;
    stratum.samples_left -= stratum.duplicates;
    // They make up for a huge group that stays in training, but not with all that they have.
    const auto most = std::llround(std::ceil(std::max(fraction, 0.5) * static_cast<double>(stratum.samples_left)));
    stratum.wanted = std::clamp<int64_t>(stratum.wanted - stratum.duplicates_taken, 0, most);
  }
  return ids;
}

}  // namespace

Holdout choose_holdout(const Population& population, const SourceRequest& request, std::vector<Notice>& notices) {
  if (population.samples > most_samples) {
    refuse("\"data.holdout\" can split at most {}, but {} has {}.\n  Give \"data.eval\" instead.",
           count_of(most_samples, "sample"), population.name, count_of(population.samples, "sample"));
  }
  const double fraction = request.holdout;
  Strata strata = apportion(population, request);
  const uint64_t key = random_key(request.seed, RandomPurpose::holdout);
  std::vector<int32_t> firsts;
  if (population.inputs && request.edition() > 1) firsts = find_duplicates(*population.inputs, std::ssize(strata));
  const std::vector<Duplicate> duplicates = list_duplicates(population, firsts, key);
  std::vector<bool> is_duplicate(population.samples);
  for (const Duplicate& duplicate : duplicates) is_duplicate[duplicate.id] = true;

  std::vector<int64_t> ids = take_groups(duplicates, strata, fraction);
  ids.reserve(static_cast<size_t>(fraction * static_cast<double>(population.samples)) + strata.size());
  // Selection sampling: taking each sample with the chance wanted / left makes every subset equally likely.
  for (int64_t id = 0; id < population.samples; ++id) {
    if (is_duplicate[id]) continue;
    Stratum& stratum = strata.at(population.class_of(id));
    if (static_cast<int64_t>(random_bits(key, id) % stratum.samples_left) < stratum.wanted) {
      ids.push_back(id);
      --stratum.wanted;
    }
    --stratum.samples_left;
  }
  if (ids.empty()) {
    refuse(
        "\"data.holdout\" is {}, which leaves none of the {} of {} to evaluate on.\n"
        "  Raise it, or remove it. A class's only sample is never held out{}.",
        fraction, count_of(population.samples, "sample"), population.name,
        duplicates.empty() ? "" : ", nor are its copies");
  }
  if (!duplicates.empty()) {
    std::ranges::sort(ids);
    const auto is_first = [&](int64_t id) { return firsts[id] == id; };
    notices.push_back(
        {.text = fmt::format("{}: {} have the same inputs as another, so the holdout keeps copies together. "
                             "It has {}.",
                             population.name, count_of(std::ssize(duplicates), "sample"),
                             count_of(std::ranges::count_if(ids, is_first), "distinct sample"))});
  }
  return {.ids = std::move(ids), .has_duplicates = !duplicates.empty()};
}

void hold_out(OpenedSource& opened, const SourceRequest& request) {
  const SampleSource& source = *opened.source;
  const SourceInfo& info = source.info();
  const uint64_t key = split_key(info.fingerprint, info.samples, request);
  const Split* stored = find_stored_split(key, info.samples, request);
  if (stored != nullptr && !stored->places.empty()) {
    opened.split = *stored;
    opened.held_out_ids = stored->places;
    return;
  }

  const bool has_class = info.spec.has_target() && (request.targets.wants_classes() || request.targets.probabilities) &&
                         info.spec.target_elements() == 1;
  const int32_t only_stratum = request.targets.ignores(0) ? 1 : 0;
  const auto class_of = [&](int64_t id) {
    if (!has_class) return only_stratum;
    int32_t label = 0;
    source.read_target(id, std::as_writable_bytes(std::span(&label, 1)));
    return request.targets.probabilities ? int32_t{std::bit_cast<float>(label) > 0.5F} : label;
  };
  Population population{.samples = info.samples, .class_of = class_of, .name = info.inputs_name};
  if (opened.may_have_duplicates && stored == nullptr) {
    population.inputs =
        inputs_of(source, opened.hashes, opened.hashes.quick ? request.reading.threads : info.read_threads);
  }
  Holdout holdout = choose_holdout(population, request, opened.notices);
  if (opened.may_have_duplicates) {
    opened.split = {.key = key, .places = holdout.has_duplicates ? holdout.ids : std::vector<int64_t>()};
  }
  opened.held_out_ids = std::move(holdout.ids);
}

uint64_t split_key(uint64_t fingerprint, int64_t size, const SourceRequest& request) {
  const std::array facts{static_cast<uint64_t>(size), request.seed, std::bit_cast<uint64_t>(request.holdout)};
  return hash_bytes(std::as_bytes(std::span(facts)), fingerprint);
}

const Split* find_stored_split(uint64_t key, int64_t size, const SourceRequest& request) {
  const Split* split = request.stored_split;
  return split != nullptr && split->key == key && (split->places.empty() || split->places.back() < size) ? split
                                                                                                         : nullptr;
}

}  // namespace lockstep
