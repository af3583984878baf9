#include "lockstep/guard/audit.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <utility>

#include "guard/audit/tolerance.hpp"
#include "lockstep/core/text.hpp"

namespace lockstep {
namespace guard {
namespace {

/// Ranks whose results are equal, which all healthy ones of one kind are.
struct Side {
  const AuditTrials* trials = nullptr;
  std::vector<int> ranks;

  const GradientSketch& last() const { return trials->back().first; }
};

/// Who differs from whom, and why it is they who are wrong.
struct Ruling {
  std::vector<int> ranks;
  std::vector<size_t> tensors;
  const GradientSketch* right = nullptr;
  const GradientSketch* wrong = nullptr;
  std::string cause;
  std::string evidence;
  bool is_settled = true;
};

std::vector<Side> sides_of(std::span<const AuditTrials> by_rank) {
  const auto are_equal = [](const AuditTrial& a, const AuditTrial& b) {
    return a.first.tensors == b.first.tensors && a.again.tensors == b.again.tensors;
  };
  std::vector<Side> sides;
  for (int rank = 0; rank < std::ssize(by_rank); ++rank) {
    const auto side = std::ranges::find_if(
        sides, [&](const Side& known) { return std::ranges::equal(*known.trials, by_rank[rank], are_equal); });
    (side != sides.end() ? *side : sides.emplace_back(Side{.trials = &by_rank[rank]})).ranks.push_back(rank);
  }
  return sides;
}

class Hearing {
 public:
  Hearing(const AuditFacts& facts, std::span<const AuditTrials> by_rank)
      : facts_(facts), sides_(sides_of(by_rank)), least_noise_(noise_in(by_rank.front())), most_noise_(least_noise_) {
    for (const Side& side : sides_) {
      const std::vector<double> noise = noise_in(*side.trials);
      std::ranges::transform(least_noise_, noise, least_noise_.begin(), std::ranges::min);
      std::ranges::transform(most_noise_, noise, most_noise_.begin(), std::ranges::max);
    }
  }

  std::optional<Ruling> rule(const ThirdOpinion& ask_reference) const {
    if (std::optional<Ruling> ruling = against_unrepeatable()) return ruling;
    std::optional<Ruling> dispute = against_all_but(sides_.front());
    if (!dispute) return std::nullopt;
    // The reference comes before the majority, whose ranks may share one faulty host.
    if (const std::optional<GradientSketch> reference = ask_reference()) {
      if (std::optional<Ruling> ruling = by_reference(*reference, dispute->tensors)) return ruling;
    }
    if (std::optional<Ruling> ruling = by_majority()) return ruling;
    dispute->ranks = {sides_.front().ranks.front(), dispute->ranks.front()};
    dispute->evidence = "No majority and no third opinion says which is right.";
    dispute->is_settled = false;
    return dispute;
  }

 private:
  // A kernel gives the same bits for the same inputs. Such a rank's own noise is no excuse, since the fault is in it.
  std::optional<Ruling> against_unrepeatable() const {
    Ruling ruling{.cause = "unrepeatable",
                  .evidence = "The result changes when it is computed again, and that of the other ranks does not."};
    // Only a like rank that repeats its bits shows that these kernels do.
    const AuditFacts facts = with_exact(facts_.alike);
    for (const Side& side : sides_) {
      for (const auto& [first, again] : *side.trials) {
        std::vector<size_t> tensors = tensors_beyond_rounding(excess_over_rounding(facts, first, again, least_noise_));
        if (tensors.empty()) continue;
        accuse(ruling, side, std::move(tensors), first, again);
        break;
      }
    }
    const bool has_witness = ruling.ranks.size() < facts_.hosts.size();
    return !ruling.ranks.empty() && has_witness ? std::optional(ruling) : std::nullopt;
  }

  // A ReLU or a maximum that rounding tips the other way does so in one trial, and a fault in all.
  std::optional<Ruling> against_all_but(const Side& right) const {
    Ruling ruling{.cause = "mismatch"};
    for (const Side& side : sides_) {
      std::vector<double> least = excess_over_rounding(facts_, right.last(), side.last(), most_noise_);
      for (size_t trial = 1; trial + 1 < side.trials->size(); ++trial) {
        const std::vector<double> excess =
            excess_over_rounding(facts_, (*right.trials)[trial].first, (*side.trials)[trial].first, most_noise_);
        std::ranges::transform(least, excess, least.begin(), std::ranges::min);
      }
      std::vector<size_t> tensors = tensors_beyond_rounding(least);
      if (!tensors.empty()) accuse(ruling, side, std::move(tensors), right.last(), side.last());
    }
    return ruling.ranks.empty() ? std::nullopt : std::optional(ruling);
  }

  // The reference rounds in its own way, so it need only be much nearer to one side than to those that this accuses.
  // Below `least_error`, being nearer is luck.
  std::optional<Ruling> by_reference(const GradientSketch& reference, std::span<const size_t> disputed) const {
    constexpr double least_error = 0.01;
    const auto error = [&, facts = with_exact(false)](const Side& side) {
      const std::vector<double> excess = excess_over_rounding(facts, reference, side.last(), most_noise_);
      double most = least_error;
      for (const size_t tensor : disputed) most = std::max(most, excess[tensor]);
      return most;
    };
    const Side& nearest = *std::ranges::min_element(sides_, {}, error);
    std::optional<Ruling> ruling = against_all_but(nearest);
    const auto is_clear = [&](const Side& side) {
      return std::ranges::count(ruling->ranks, side.ranks.front()) == 0 || error(side) > 4 * error(nearest);
    };
    if (!ruling || !std::ranges::all_of(sides_, is_clear)) return std::nullopt;
    ruling->evidence = fmt::format("The reference back end agrees with rank {}.", nearest.ranks.front());
    return ruling;
  }

  std::optional<Ruling> by_majority() const {
    for (const Side& side : sides_) {
      std::optional<Ruling> ruling = against_all_but(side);
      if (!ruling || 2 * ruling->ranks.size() >= facts_.hosts.size()) continue;
      ruling->evidence = fmt::format("The other {} ranks agree.", facts_.hosts.size() - ruling->ranks.size());
      return ruling;
    }
    return std::nullopt;
  }

  AuditFacts with_exact(bool exact) const {
    AuditFacts facts = facts_;
    facts.exact = exact;
    return facts;
  }

  /// The first side that is accused supplies the details.
  static void accuse(Ruling& ruling, const Side& side, std::vector<size_t> tensors, const GradientSketch& right,
                     const GradientSketch& wrong) {
    if (ruling.ranks.empty()) {
      ruling.tensors = std::move(tensors);
      ruling.right = &right;
      ruling.wrong = &wrong;
    }
    ruling.ranks.insert(ruling.ranks.end(), side.ranks.begin(), side.ranks.end());
  }

  const AuditFacts& facts_;
  std::vector<Side> sides_;
  std::vector<double> least_noise_;  ///< Of any side, by tensor.
  std::vector<double> most_noise_;
};

std::string describe_gap(const Sketch& right, const Sketch& wrong) {
  if (!std::isfinite(norm(right) + norm(wrong))) return "is not finite in one result only";
  if (norm(right) == 0) return "is 0 in one result only";
  return fmt::format("differs by {:.3g} times its norm", distance(right, wrong) / norm(right));
}

std::string describe_ruling(const AuditFacts& facts, int64_t step, const Ruling& ruling) {
  std::vector<std::string> ranks;
  ranks.reserve(ruling.ranks.size());
  for (const int rank : ruling.ranks) ranks.push_back(fmt::format("rank {} ({})", rank, facts.hosts.at(rank)));
  const char* wrongly = ranks.size() == 1 ? "computes wrong gradients" : "compute wrong gradients";
  const size_t tensor = ruling.tensors.front();
  const int64_t more = std::ssize(ruling.tensors) - 1;
  return fmt::format(
      "after step {}, {} {}, first in {}.\n  On the same samples, that gradient {}{}.\n  {}", step, join_words(ranks),
      ruling.is_settled ? wrongly : "compute different gradients", facts.tensors[tensor].name,
      describe_gap(ruling.right->tensors[tensor], ruling.wrong->tensors[tensor]),
      more > 0 ? fmt::format(", and {} too", count_of(more, "other tensor") + (more == 1 ? " differs" : " differ"))
               : "",
      ruling.evidence);
}

}  // namespace
}  // namespace guard

std::optional<AuditFinding> judge_audit(const AuditFacts& facts, int64_t step, std::span<const AuditTrials> by_rank,
                                        const ThirdOpinion& ask_reference) {
  const std::optional<guard::Ruling> ruling = guard::Hearing(facts, by_rank).rule(ask_reference);
  if (!ruling) return std::nullopt;
  AuditFinding finding{.event = {.step = step,
                                 .guard = GuardKind::audit,
                                 .action = GuardAction::rollback,
                                 .cause = ruling->cause,
                                 .message = guard::describe_ruling(facts, step, *ruling),
                                 .tensor = facts.tensors[ruling->tensors.front()].name}};
  if (!ruling->is_settled) return finding;
  finding.faulty = ruling->ranks;
  finding.event.rank = ruling->ranks.front();
  finding.event.host = facts.hosts.at(ruling->ranks.front());
  return finding;
}

}  // namespace lockstep
