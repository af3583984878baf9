#include "guard/replicas.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "guard/response.hpp"
#include "lockstep/core/text.hpp"

namespace lockstep::guard {
namespace {

// The ranks outside the majority, or all of them if there is none.
std::vector<int> odd_ranks(const ReplicaHashes& hashes) {
  std::vector<int> odd;
  for (int rank = 0; rank < std::ssize(hashes.by_rank); ++rank) {
    if (2 * std::ranges::count(hashes.by_rank, hashes.by_rank[rank]) <= std::ssize(hashes.by_rank)) odd.push_back(rank);
  }
  return odd;
}

std::vector<std::string> differing_tensors(const ReplicaHashes& hashes) {
  std::vector<std::string> names;
  for (size_t tensor = 0; tensor < hashes.tensors.size(); ++tensor) {
    const auto differs = [&](const auto& rank) { return rank.at(tensor) != hashes.by_rank.front().at(tensor); };
    if (std::ranges::any_of(hashes.by_rank, differs)) names.push_back(hashes.tensors[tensor]);
  }
  return names;
}

std::string name_ranks(const std::vector<int>& ranks) {
  std::vector<std::string> words;
  words.reserve(ranks.size());
  for (const int rank : ranks) words.push_back(fmt::format("rank {}", rank));
  return join_words(words);
}

}  // namespace

GuardEvents compare_replicas(const Run& run, const ReplicaHashes& hashes) {
  const std::vector<std::string> tensors = differing_tensors(hashes);
  if (tensors.empty()) return {};
  const std::vector<int> odd = odd_ranks(hashes);
  const bool has_majority = odd.size() < hashes.by_rank.size();

  GuardEvent finding{.step = run.state.step, .guard = GuardKind::replicas, .cause = "mismatch", .tensor = tensors[0]};
  if (has_majority) finding.rank = odd[0];
  finding.message = fmt::format(
      "after step {}, the weights of {} differ from {}, in {}{}.{}\n  All ranks apply the same updates, so suspect the "
      "hardware.",
      run.state.step, name_ranks(odd), has_majority ? "those of the others" : "each other", tensors[0],
      tensors.size() > 1 ? " and " + count_of(std::ssize(tensors) - 1, "more tensor") : "",
      has_majority ? "" : " No majority says which are right.");
  return {roll_back(run, finding, "Test the memory of those ranks' hosts or GPUs, or run on others.")};
}

}  // namespace lockstep::guard
