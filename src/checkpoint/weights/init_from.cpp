#include "lockstep/checkpoint/init_from.hpp"

#include <algorithm>
#include <cmath>
#include <set>
#include <utility>

#include "checkpoint/weights/rearrange.hpp"
#include "checkpoint/weights/weight_files.hpp"
#include "lockstep/core/error.hpp"
#include "lockstep/core/text.hpp"

namespace lockstep {
namespace {

namespace fs = std::filesystem;

constexpr size_t most_listed = 6;

StateDict read_weights(const fs::path& source) {
  try {
    return WeightFiles::read(source);
  } catch (const Error& error) {
    refuse("\"model.init_from\": {}", error.what());
  }
}

/// A file's tensors, each of which can be claimed once.
class Offer {
 public:
  Offer(StateDict tensors, const std::set<std::string>& wanted, const InitRules& rules)
      : tensors_(std::move(tensors)), rules_(rules) {
    for (const LazyTensor& tensor : tensors_) {
      unclaimed_[tensor.name] = &tensor;
      if (!wanted.contains(tensor.name)) by_unwrapped_name_.emplace(unwrapped(tensor.name), tensor.name);
    }
  }

  const LazyTensor* claim(const std::string& name) {
    auto found = unclaimed_.extract(name);
    if (const auto other = by_unwrapped_name_.find(unwrapped(name)); !found && other != by_unwrapped_name_.end()) {
      found = unclaimed_.extract(other->second);
    }
    return found ? found.mapped() : nullptr;
  }

  std::vector<std::string> unused() const {
    std::vector<std::string> names;
    for (const LazyTensor& tensor : tensors_) {
      const bool is_ignored = rules_.ignores && rules_.ignores(tensor);
      if (unclaimed_.contains(tensor.name) && !is_ignored) names.push_back(tensor.name);
    }
    return names;
  }

 private:
  std::string_view unwrapped(std::string_view name) const {
    // DistributedDataParallel and torch.compile each put a prefix on the names of the model that they wrap.
    for (const std::string_view prefix : {"module.", "_orig_mod."}) {
      if (name.starts_with(prefix)) return unwrapped(name.substr(prefix.size()));
    }
    for (const std::string& prefix : rules_.optional_prefixes) {
      if (name.starts_with(prefix)) return unwrapped(name.substr(prefix.size()));
    }
    return name;
  }

  StateDict tensors_;
  const InitRules& rules_;
  std::map<std::string, const LazyTensor*> unclaimed_;
  std::map<std::string_view, std::string> by_unwrapped_name_;
};

LazyTensor narrowed_to_f32(const LazyTensor& doubles) {
  return LazyTensor::computed(doubles.name, {.shape = doubles.type.shape}, [doubles] {
    const HostTensor wide = doubles.load();
    HostTensor narrow = HostTensor::zeros(wide.name, {.shape = wide.type.shape});
    std::ranges::transform(wide.values<double>(), narrow.values<float>().begin(),
                           [](double value) { return static_cast<float>(value); });
    return narrow;
  });
}

bool differs_in_outputs_alone(const Shape& a, const Shape& b) {
  return !a.empty() && a.size() == b.size() && a != b && std::equal(a.begin() + 1, a.end(), b.begin() + 1);
}

/// Why `given` cannot stand in for `wanted`, or nothing if it can.
std::string misfit(const LazyTensor& given, const LazyTensor& wanted, bool is_mask) {
  if (given.type.shape != wanted.type.shape) {
    return fmt::format("is {} in the file, but {} in the model", to_string(given.type.shape),
                       to_string(wanted.type.shape));
  }
  if (given.type.dtype != wanted.type.dtype) {
    return fmt::format("is {} in the file, but {} in the model", name_of(given.type.dtype), name_of(wanted.type.dtype));
  }
  return is_mask || given.is_finite() ? "" : "holds NaN or an infinite value";
}

[[noreturn]] void refuse_misfits(const fs::path& file, std::span<const std::string> misfits) {
  std::string lines;
  for (const std::string& line : misfits.first(std::min(misfits.size(), most_listed))) lines += "\n    " + line;
  if (misfits.size() > most_listed) lines += fmt::format("\n    and {} more", misfits.size() - most_listed);
  refuse(
      "\"model.init_from\": {} does not fit the model:{}\n  Give the model the file's sizes. To start a layer afresh, "
      "give it a \"name\" that the file lacks.",
      file.string(), lines);
}

/// The file's tensor for `name`, under that or an alias.
const LazyTensor* claim_tied(Offer& offer, const std::string& name, const InitRules& rules, const fs::path& file) {
  const LazyTensor* match = offer.claim(name);
  if (!rules.aliases.contains(name)) return match;
  for (const std::string& alias : rules.aliases.at(name)) {
    const LazyTensor* twin = offer.claim(alias);
    if (match == nullptr) match = twin;
    if (twin == nullptr || twin == match || twin->has_values_of(*match)) continue;
    refuse(
        "\"model.init_from\": {} and {} are tied in the model, but differ in {}.\n  Untie them: set a preset's "
        "\"model.tie_word_embeddings\" to false, or remove a layer's \"tied_to\".",
        quote(name), quote(alias), file.string());
  }
  return match;
}

}  // namespace

InitReport init_from(const fs::path& source, StateDict& model, const InitRules& rules) {
  std::set<std::string> names;
  for (const LazyTensor& wanted : model) names.insert(wanted.name);
  Offer offer(read_weights(source), names, rules);

  InitReport report;
  std::vector<std::pair<LazyTensor*, LazyTensor>> matches;
  std::vector<std::string> misfits;
  for (LazyTensor& wanted : model) {
    const LazyTensor* in_file = claim_tied(offer, wanted.name, rules, source);
    if (in_file == nullptr) {
      report.missing.push_back(wanted.name);
      continue;
    }
    const bool is_wider = in_file->type.dtype == DType::f64 && wanted.type.dtype == DType::f32;
    LazyTensor match = is_wider ? narrowed_to_f32(*in_file) : *in_file;
    const bool is_head = std::ranges::count(rules.head, wanted.name) > 0;
    if (const auto places = rules.places.find(wanted.name); places != rules.places.end()) {
      if (has_only_new_rows(places->second)) {
        report.resized.push_back(quote(wanted.name) + " has no row with a name that the data has");
        continue;
      }
      HostTensor values = match.load();
      if (const std::string problem = rearrange(values, wanted.load(), places->second); !problem.empty()) {
        (is_head ? report.resized : misfits).push_back(quote(wanted.name) + " " + problem);
        continue;
      }
      match = std::move(values);
    }
    const bool is_mask = std::ranges::count(rules.masks, wanted.name) > 0;
    Hasher hasher;
    if (const std::string problem = misfit(hashed_as_read(match, hasher), wanted, is_mask); !problem.empty()) {
      const bool is_resized = is_head && differs_in_outputs_alone(match.type.shape, wanted.type.shape);
      (is_resized ? report.resized : misfits).push_back(quote(wanted.name) + " " + problem);
      continue;
    }
    if (!is_wider && !rules.places.contains(wanted.name) && rules.stored_once.contains(wanted.name)) {
      const bool was_read = !is_mask && match.type.dtype == DType::f32;
      match.origin = {.name = match.name, .hash = was_read ? hasher.hash() : match.hash()};
    }
    report.loaded.push_back(wanted.name);
    match.name = wanted.name;
    matches.emplace_back(&wanted, std::move(match));
  }
  report.unused = offer.unused();

  // A head is of another size only if all of it is, and if there is a body to put it on.
  const bool head_is_torn = std::ranges::find_first_of(rules.head, report.loaded) != rules.head.end();
  if (head_is_torn || matches.empty()) misfits.insert(misfits.end(), report.resized.begin(), report.resized.end());
  if (!misfits.empty()) refuse_misfits(source, misfits);
  if (matches.empty()) {
    refuse(
        "\"model.init_from\": {} shares no tensor with the model.\n  The file has {}.\n  The model has {}.\n"
        "  Give each layer the \"name\" that it has in the file.",
        source.string(), list_names(report.unused), list_names(report.missing));
  }
  for (auto& [wanted, match] : matches) *wanted = std::move(match);
  return report;
}

std::string list_names(std::span<const std::string> names) {
  std::vector<std::string> words;
  for (const std::string& name : names.first(std::min(names.size(), most_listed))) words.push_back(quote(name));
  if (names.size() > most_listed) words.push_back(fmt::format("{} more", names.size() - most_listed));
  return names.empty() ? "no tensor" : join_words(words);
}

Notice describe(const InitReport& report, const fs::path& source) {
  std::string text =
      fmt::format("Loaded {} from {}: {} missing, {} unused.", count_of(std::ssize(report.loaded), "tensor"),
                  source.string(), report.missing.size(), report.unused.size());
  text += "\n  Loaded: " + list_names(report.loaded) + ".";
  if (!report.resized.empty()) {
    text += "\n  What is for other classes or nodes starts fresh: " + join_words(report.resized) + ".";
  }
  if (!report.missing.empty())
    text += "\n  Missing from it, so initialised afresh: " + list_names(report.missing) + ".";
  if (!report.unused.empty()) text += "\n  Unused: " + list_names(report.unused) + ".";
  return {.text = text, .warning = !report.missing.empty() || !report.unused.empty()};
}

}  // namespace lockstep
