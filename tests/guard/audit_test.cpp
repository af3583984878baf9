#include "lockstep/guard/audit.hpp"

#include <functional>
#include <limits>

#include "support/catch.hpp"

namespace lockstep::test {
namespace {

/// The size of the second tensor's gradient, by trial. The first tensor's is 1.
using Device = std::function<double(size_t trial)>;

Device always(double size) {
  return [size](size_t /*trial*/) { return size; };
}

GradientSketch result_of(double size) { return {.targets = 10, .tensors = {Sketch{1}, Sketch{size}}}; }

std::optional<AuditFinding> audit(const std::vector<Device>& devices, std::optional<double> reference = {},
                                  bool alike = true) {
  AuditFacts facts{.tensors = {{"head.weight"}, {"body.weight"}}, .alike = alike};
  std::vector<AuditTrials> by_rank;
  for (const Device& device : devices) {
    facts.hosts.push_back("node" + std::to_string(by_rank.size()));
    AuditTrials& trials = by_rank.emplace_back();
    for (size_t trial = 0; trial < audit_trials; ++trial) {
      trials.push_back({.first = result_of(device(trial)), .again = result_of(device(trial))});
    }
  }
  return judge_audit(facts, 7, by_rank,
                     [&] { return reference ? std::optional(result_of(*reference)) : std::nullopt; });
}

TEST_CASE("a majority names the odd rank, its host and its tensor") {
  const AuditFinding finding = audit({always(1.1), always(1), always(1)}).value();
  CHECK(finding.faulty == std::vector{0});
  CHECK(finding.event.host == "node0");
  CHECK(finding.event.tensor == "body.weight");
}

TEST_CASE("the reference overrules a majority") {
  CHECK(audit({always(2), always(2), always(1)}, 1).value().faulty == std::vector{0, 1});
}

TEST_CASE("nobody is marked as faulty on a tie that the reference does not break") {
  const std::optional<double> reference = GENERATE(std::optional<double>(), std::optional(1.4));
  const AuditFinding finding = audit({always(1), always(2)}, reference).value();
  CHECK(finding.faulty.empty());
  CHECK_THAT(finding.event.message, ContainsSubstring("rank 0 (node0) and rank 1 (node1)"));
}

TEST_CASE("a NaN on one rank is a fault, and on all is none") {
  const Device nan = always(std::numeric_limits<double>::quiet_NaN());
  CHECK(audit({always(1), nan, always(1)}).value().faulty == std::vector{1});
  CHECK_FALSE(audit({nan, nan}));
}

TEST_CASE("a tie that rounding tips in some trials is no fault") {
  CHECK_FALSE(audit({always(1), [](size_t trial) { return trial < 3 ? 1.5 : 1; }}));
}

TEST_CASE("a difference is no fault if the weights' lowest bits move the gradient as far") {
  const auto noisy = [](double centre) -> Device {
    return [centre](size_t trial) { return centre + (trial % 2 == 0 ? 0.1 : -0.1); };
  };
  CHECK_FALSE(audit({noisy(1), noisy(1.05)}));
  CHECK_FALSE(audit({noisy(1), noisy(1.3)}, {}, false));
  CHECK(audit({noisy(1), noisy(1.3)}));
  CHECK(audit({noisy(1), noisy(2)}, {}, false));
}

TEST_CASE("a gradient that is 0 but for rounding is no fault") { CHECK_FALSE(audit({always(0), always(3e-8)})); }

TEST_CASE("a tiny gradient is held against like ranks only") {
  CHECK(audit({always(1e-4), always(2e-4)}));
  CHECK_FALSE(audit({always(1e-4), always(2e-4)}, {}, false));
}

}  // namespace
}  // namespace lockstep::test
