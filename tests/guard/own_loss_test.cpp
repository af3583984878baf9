// A model's own loss has no known level of chance, and may be negative.

#include <cmath>
#include <utility>

#include "scripted_run.hpp"
#include "support/catch.hpp"

namespace lockstep::test {
namespace {

ScriptedRun run_of_own_loss(double opening, int64_t global_batch = 128) {
  RunFacts facts = classifier();
  facts.classes = 0;
  facts.global_batch = global_batch;
  facts.guess_loss.reset();
  return ScriptedRun({}, facts, {.loss = opening});
}

auto settling(double from, double to, double spread, double pace = 30) {
  return [=](int64_t step) {
    return Step{.loss = std::lerp(to, from, std::exp(static_cast<double>(-step) / pace)) + (spread * noise(step))};
  };
}

TEST_CASE("a model's own loss that falls raises no alarm, wherever 0 lies") {
  for (const auto& [from, to] : {std::pair{2.0, 0.3}, {1.4, -3.0}, {0.001, -0.9}, {-20.0, -21.0}, {1000.0, 999.0}}) {
    CAPTURE(from, to);
    ScriptedRun settled = run_of_own_loss(from);
    settled.run_to(1000, settling(from, to, 0.05));
    CHECK(settled.log().empty());
    CHECK(settled.conclude().verdict == Verdict::converged);
    CHECK(settled.conclude().summary.find("guessing") == std::string::npos);
  }
}

TEST_CASE("a loss that still falls below 0 is improving") {
  ScriptedRun run = run_of_own_loss(1);
  run.run_to(1000, settling(1, -5, 0.05, 700));
  CHECK(run.conclude().verdict == Verdict::improving);
}

TEST_CASE("a loss that falls without bound has diverged, and one that settles far below 0 has not") {
  ScriptedRun runaway = run_of_own_loss(-1);
  runaway.run_to(1000, [](int64_t step) { return Step{.loss = -std::pow(static_cast<double>(step), 2)}; });
  CHECK(runaway.conclude().verdict == Verdict::diverged);
  CHECK(runaway.conclude().summary.find("the right sign") != std::string::npos);

  ScriptedRun settled = run_of_own_loss(1);
  settled.run_to(1000, settling(1, -5000, 0.05, 200));
  CHECK(settled.conclude().verdict == Verdict::improving);
}

TEST_CASE("a model's own loss that never leaves its first value has stalled") {
  for (const double level : {3.0, -3.0}) {
    CAPTURE(level);
    ScriptedRun run = run_of_own_loss(level);
    run.run_to(1000, settling(level, level, 0.05));
    REQUIRE(run.events.size() == 1);
    CHECK(run.events.front().action == GuardAction::warn);
    CHECK(run.conclude().verdict == Verdict::stalled);
  }
}

TEST_CASE("a model's own loss that is 0 from the start has not converged") {
  ScriptedRun run = run_of_own_loss(0);
  run.run_to(1000, {.loss = 0, .grad_norm = 0});
  REQUIRE(!run.events.empty());
  CHECK(run.events.back().cause == "zero_gradient");
}

TEST_CASE("a dead layer is a collapse, however far the biases have taken a model's own loss") {
  ScriptedRun run = run_of_own_loss(100, /*global_batch=*/4);  // With a small batch, probes are rare while it learns.
  run.run_to(400, {.loss = 1, .starved = true, .dead_units = 32});
  CHECK(run.conclude().verdict == Verdict::stalled);
  REQUIRE(!run.events.empty());
  CHECK(run.events.back().action == GuardAction::rollback);
  CHECK(run.events.back().cause == "dead_units");
}

TEST_CASE("a negative loss that leaps up is a spike, and one that climbs past its start has diverged") {
  ScriptedRun leaping = run_of_own_loss(-2);
  leaping.run_to(100, settling(-2, -3, 0.05));
  leaping.run_to(101, {.loss = 1e4});
  CHECK(leaping.log() == Log{"skip loss 101"});

  ScriptedRun climbing = run_of_own_loss(-2);
  climbing.run_to(90, settling(-2, -1, 0.01, 100));
  CHECK(climbing.conclude().verdict == Verdict::diverged);
}

}  // namespace
}  // namespace lockstep::test
