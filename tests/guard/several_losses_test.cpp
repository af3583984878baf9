// Several losses may pull against each other, as a GAN's do.

#include <cmath>

#include "scripted_run.hpp"
#include "support/catch.hpp"

namespace lockstep::test {
namespace {

Step step_with(double generator, double critic) {
  return {.loss = std::abs(generator) + std::abs(critic), .losses = {generator, critic}};
}

// The layer "in" is the generator.
ScriptedRun gan_run() {
  RunFacts facts = classifier();
  facts.classes = 0;
  facts.guess_loss.reset();
  facts.losses = {"generator", "critic"};
  facts.parameters[2].loss = facts.parameters[3].loss = 1;
  return ScriptedRun({}, facts, step_with(0.7, 1.4));
}

TEST_CASE("losses that balance, rise or fall raise no alarm, and get no verdict") {
  for (const double slope : {0.0, 0.05, -0.05, -0.0006}) {
    CAPTURE(slope);
    ScriptedRun run = gan_run();
    run.run_to(1000, [&](int64_t step) {
      return step_with(0.7 + (slope * static_cast<double>(step)) + (0.05 * noise(step)), 1.4);
    });
    CHECK(run.log().empty());
    CHECK(run.conclude().verdict == Verdict::undecided);
    CHECK_THAT(run.conclude().summary, ContainsSubstring(R"(The loss "critic" began at 1.4 and averaged 1.4)"));
  }
}

TEST_CASE("one of several losses that gives its weights no gradient has stalled") {
  ScriptedRun run = gan_run();
  Step starved = step_with(0.7, 1.4);
  starved.starved = true;
  run.run_to(1000, starved);
  CHECK(run.log() == Log{"rollback zero_gradient 200"});
  CHECK_THAT(run.events.back().message, ContainsSubstring(R"("generator" no longer trains)"));
  CHECK(run.conclude().verdict == Verdict::stalled);
}

TEST_CASE("a loss without targets has not stalled") {
  ScriptedRun run = gan_run();
  run.run_to(1000, {.loss = 1.4, .starved = true, .losses = {std::nullopt, 1.4}});
  CHECK(run.log().empty());
}

TEST_CASE("a hinge loss that rests at 0 gets a warning, and no rollback") {
  ScriptedRun run = gan_run();
  run.run_to(100, step_with(0.7, 1.4));
  Step resting = step_with(0, 1.4);
  resting.starved = true;
  run.run_to(1000, resting);
  REQUIRE(run.events.size() == 1);
  CHECK(run.events.back().action == GuardAction::warn);
}

TEST_CASE("any of several losses may leap, or grow without bound") {
  ScriptedRun run = gan_run();
  run.run_to(100, step_with(0.7, 1.4));
  run.run_to(101, step_with(0.7, -1e4));
  CHECK(run.log() == Log{"skip loss 101"});
  run.run_to(1000, [](int64_t step) { return step_with(0.7, -std::exp(static_cast<double>(step) / 100)); });
  CHECK(run.conclude().verdict == Verdict::diverged);
}

}  // namespace
}  // namespace lockstep::test
