#include <cmath>

#include "scripted_run.hpp"
#include "support/catch.hpp"

namespace lockstep::test {
namespace {

const Step collapsed{.loss = ln10, .starved = true, .dead_units = 32, .constant_output = true};

Step wobbling(Step step, int64_t number) {
  step.loss *= 1 + (0.05 * noise(number));
  return step;
}

TEST_CASE("a dead layer is named within one window, with the value and the spike that led there") {
  ScriptedRun run;
  run.run_to(1000, [](int64_t step) { return step == 3 ? Step{.loss = 150} : collapsed; });
  REQUIRE(run.log() == Log{"rollback dead_units 200"});
  CHECK(run.events[0].tensor == "act");
  CHECK(run.events[0].to_step == 0);
  CHECK_THAT(run.events[0].message, ContainsSubstring("That is ln 10"));
  CHECK_THAT(run.events[0].message, ContainsSubstring("all 32 units of layer act (relu) are dead"));
  CHECK_THAT(run.events[0].message, ContainsSubstring("spiked to 150 at step 3"));
}

TEST_CASE("dead units that flicker are still dead") {
  ScriptedRun run;
  run.run_to(1000, [](int64_t step) { return wobbling({.loss = 2.1, .dead_units = step % 160 == 0 ? 20 : 31}, step); });
  REQUIRE_FALSE(run.events.empty());
  CHECK(run.events.back().action == GuardAction::rollback);
  CHECK(run.events.back().cause == "dead_units");
  CHECK(run.events.back().step <= 400);
  CHECK(run.events.back().to_step == 0);
}

TEST_CASE("a late collapse goes back to just before it") {
  ScriptedRun run;
  run.run_to(1010, Step{});
  CHECK(run.guards.healthy());
  run.run_to(2000, collapsed);
  REQUIRE(run.events.size() == 1);
  CHECK(run.events[0].step <= 1310);
  CHECK(run.events[0].to_step == 1009);
  CHECK_FALSE(run.guards.healthy());
}

TEST_CASE("on a hard task, probes show which steps were healthy") {
  ScriptedRun run;
  run.run_to(1001, [](int64_t step) { return wobbling({.loss = 1.8, .dead_units = 10}, step); });
  CHECK(run.log().empty());
  CHECK(run.guards.newest_healthy_step() == 1000);
}

TEST_CASE("a half-dead model is no state to go back to, unless the run has long lived with it") {
  const auto half_dead = [](int64_t step) { return Step{.loss = step < 200 ? 2.0 : 1.0, .dead_units = 25}; };
  ScriptedRun run;
  run.run_to(1000, half_dead);
  CHECK(run.guards.newest_healthy_step() == 0);
  run.run_to(5000, half_dead);
  CHECK(run.guards.newest_healthy_step() == 4999);
}

TEST_CASE("a mostly dead layer draws one warning, and no rollback while the model does well") {
  const int64_t dead_units = GENERATE(23, 31);
  ScriptedRun run;
  run.run_to(1000, Step{.dead_units = dead_units});
  CHECK(run.log() == Log{"warn dead_units 200"});
}

TEST_CASE("a mostly dead layer is not rolled back while the loss falls") {
  ScriptedRun run;
  run.run_to(1000,
             [](int64_t step) { return Step{.loss = 2.2 - (0.001 * static_cast<double>(step)), .dead_units = 30}; });
  REQUIRE(run.events.size() == 1);
  CHECK(run.events[0].action == GuardAction::warn);
}

TEST_CASE("without dead units, the cause is the constant output or the missing gradient") {
  ScriptedRun constant;
  constant.run_to(1000,
                  [](int64_t step) { return wobbling({.loss = 3, .starved = true, .constant_output = true}, step); });
  CHECK(constant.log() == Log{"rollback constant_output 200"});

  ScriptedRun cut_off;
  cut_off.run_to(1000, Step{.loss = 2, .starved = true});
  REQUIRE(cut_off.log() == Log{"rollback zero_gradient 200"});
  CHECK_THAT(cut_off.events[0].message, ContainsSubstring("no gradient reaches layer in."));
}

TEST_CASE("a slow starter that looks constant is only warned of, whatever the action") {
  ScriptedRun run({.stall = GENERATE(GuardPolicy::recover, GuardPolicy::stop)});
  run.run_to(2000, Step{.loss = ln10, .grad_norm = 3e-7, .constant_output = true});
  CHECK(run.log() == Log{"warn chance_level 200"});
}

TEST_CASE("units that wait for a rare class are not rolled back for a few hard batches") {
  RunFacts facts = classifier();
  facts.classes = 2;
  facts.guess_loss = 0.0144;
  ScriptedRun run({}, facts, {.loss = 0.69});
  run.run_to(2000, [](int64_t step) { return Step{.loss = step % 70 == 0 ? 1 : 1e-4, .dead_units = 31}; });
  REQUIRE(run.events.size() == 1);
  CHECK(run.events[0].action == GuardAction::warn);
}

TEST_CASE("a flat loss well below chance is no stall, even with no gradient left") {
  ScriptedRun run;
  run.run_to(100, Step{});
  run.run_to(2000, Step{.loss = 0, .grad_norm = 0, .starved = true, .moves = false});
  CHECK(run.log().empty());
}

TEST_CASE("weights that do not move stop the run after exactly one window") {
  RunFacts facts = classifier();
  facts.base_rate = GENERATE(0.0, 1e-30);
  const int64_t window = GENERATE(1, 7, 200);
  ScriptedRun run({.stall_window = window}, facts);
  run.run_to(1000, Step{.moves = false});
  CHECK(run.log() == Log{"stop zero_update " + std::to_string(window)});
}

TEST_CASE("a rate that moves only the weights next to 0 is too small") {
  RunFacts facts = classifier();
  facts.base_rate = 1e-12;
  ScriptedRun run({}, facts);
  run.run_to(1000, Step{.loss = ln10});
  CHECK(run.log() == Log{"stop zero_update 200"});
}

TEST_CASE("a rate that the schedule lowered is no evidence") {
  ScriptedRun run;
  run.run_to(2000, [](int64_t step) {
    return step > 500 && step < 1000 ? Step{} : Step{.rate_fraction = 1e-9, .moves = false};
  });
  CHECK(run.log().empty());
}

TEST_CASE("a loss at chance draws no warning until the warm-up is over") {
  ScriptedRun run;
  run.run_to(2000, [](int64_t step) { return Step{.loss = ln10, .rate_fraction = step < 1000 ? 0.01 : 1}; });
  CHECK(run.log() == Log{"warn chance_level 1000"});
}

TEST_CASE("the stall guard's other actions stop, warn once, or stay silent") {
  const auto log_under = [](GuardPolicy policy) {
    ScriptedRun run({.stall = policy});
    run.run_to(1000, collapsed);
    return run.log();
  };
  CHECK(log_under(GuardPolicy::stop) == Log{"stop dead_units 200"});
  CHECK(log_under(GuardPolicy::warn) == Log{"warn dead_units 200"});
  CHECK(log_under(GuardPolicy::off).empty());
}

TEST_CASE("a collapse is caught with a window of any size") {
  const int64_t window = GENERATE(1, 2, 3, 7, 23);
  ScriptedRun run({.stall_window = window});
  run.run_to(100, collapsed);
  REQUIRE(run.events.size() == 1);
  CHECK(run.events[0].cause == "dead_units");
  CHECK(run.events[0].step >= window);
  CHECK(run.events[0].step < 2 * window);
}

TEST_CASE("known values of a stuck loss are explained") {
  const auto message_at = [](double loss) {
    RunFacts facts = classifier();
    facts.classes = 0;
    facts.guess_loss = 3.5;
    facts.guess_name = "the variance of the targets";
    ScriptedRun run({}, facts);
    run.run_to(1000, Step{.loss = loss, .starved = true});
    return run.events.at(0).message;
  };
  CHECK_THAT(message_at(3.51), ContainsSubstring("That is the variance of the targets"));
  CHECK_THAT(message_at(4.1589), ContainsSubstring("That is 6·ln 2"));
  CHECK_THAT(message_at(5), ContainsSubstring("would give 3.5"));
}

TEST_CASE("probes cost under half a percent of a run that learns") {
  RunFacts facts = classifier();
  facts.global_batch = GENERATE(2, 16, 128, 1024);
  ScriptedRun run({}, facts);
  run.run_to(10'000, Step{.samples = facts.global_batch});
  CHECK(run.probes > 0);
  CHECK(run.probes * Probe::samples / 3 <= run.step * facts.global_batch / 200);
}

TEST_CASE("a mostly dead layer leads to a rollback once the loss has climbed back") {
  const auto last_action_with = [](double later_loss) {
    ScriptedRun run;
    run.run_to(1200, [&](int64_t step) {
      return Step{.loss = (step <= 600 ? 0.7 : later_loss) + (0.05 * noise(step)), .dead_units = 25};
    });
    return run.events.back().action;
  };
  CHECK(last_action_with(0.8) == GuardAction::warn);
  CHECK(last_action_with(1.1) == GuardAction::rollback);
}

}  // namespace
}  // namespace lockstep::test
