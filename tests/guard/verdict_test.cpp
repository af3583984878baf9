#include <array>
#include <cmath>

#include "scripted_run.hpp"
#include "support/catch.hpp"

namespace lockstep::test {
namespace {

// Falls from ln 10 towards 0.3, with a time constant of `pace` steps.
auto learning(double pace) {
  return [pace](int64_t step) {
    return Step{.loss = 0.3 + (2 * std::exp(static_cast<double>(-step) / pace)) + (0.05 * noise(step))};
  };
}

Verdict verdict_after(int64_t steps, const std::function<Step(int64_t)>& script) {
  ScriptedRun run({.spike = GuardPolicy::off, .stall = GuardPolicy::off});
  run.run_to(steps, script);
  return run.conclude().verdict;
}

TEST_CASE("a falling loss is improving, and one that is flat and low has converged") {
  CHECK(verdict_after(1000, learning(500)) == Verdict::improving);
  CHECK(verdict_after(1000, learning(20)) == Verdict::converged);
  CHECK(verdict_after(10, learning(20)) == Verdict::improving);
}

TEST_CASE("a slow fall that noise hides from one quarter to the next is still improving") {
  // The quarters average 1.1, 0.9, 0.8 and 0.75, and the difference of two has a standard error of 0.035.
  const auto falling_to = [](double last) {
    return [last](int64_t step) {
      return Step{.loss = std::array{1.1, 0.9, 0.8, last}.at((step - 1) / 64) + (step % 2 == 0 ? 0.2 : -0.2)};
    };
  };
  CHECK(verdict_after(256, falling_to(0.75)) == Verdict::improving);
  CHECK(verdict_after(256, falling_to(0.8)) == Verdict::converged);
}

TEST_CASE("a run that ends at chance within its warm-up has not stalled") {
  CHECK(verdict_after(1000, [](int64_t) { return Step{.loss = ln10, .rate_fraction = 0.001}; }) == Verdict::undecided);
}

TEST_CASE("a flat loss at the level of guessing has stalled") {
  CHECK(verdict_after(1000, [](int64_t step) { return Step{.loss = ln10 + (0.05 * noise(step))}; }) ==
        Verdict::stalled);
}

TEST_CASE("a run too short for the stall guard still ends as stalled") {
  CHECK(verdict_after(20, [](int64_t) { return Step{.loss = ln10, .dead_units = 32}; }) == Verdict::stalled);
  CHECK(verdict_after(20, [](int64_t) { return Step{.moves = false}; }) == Verdict::stalled);
}

TEST_CASE("a loss far above where it began has diverged") {
  CHECK(verdict_after(100, [](int64_t step) { return Step{.loss = static_cast<double>(step)}; }) == Verdict::diverged);
}

TEST_CASE("an evaluation loss that rises while the training loss falls is overfitting") {
  ScriptedRun run;
  run.run_to(200, learning(300));
  run.guards.note({.step = 200, .loss = 0.8});
  run.run_to(1000, learning(300));
  run.guards.note({.step = 1000, .loss = 0.81});
  CHECK(run.conclude().verdict == Verdict::improving);
  run.guards.note({.step = 1000, .loss = 1.1});
  CHECK(run.conclude().verdict == Verdict::overfitting);
  CHECK_THAT(run.conclude().summary, ContainsSubstring("lowest at step 200 (0.8), and is 1.1 at step 1000"));
}

TEST_CASE("an evaluation loss far above a recent best is overfitting too") {
  ScriptedRun run;
  run.run_to(900, learning(300));
  run.guards.note({.step = 900, .loss = 0.8});
  run.run_to(1000, learning(300));
  run.guards.note({.step = 1000, .loss = 1.1});
  CHECK(run.conclude().verdict == Verdict::overfitting);
}

TEST_CASE("a few steps, or a short run without a clear fall, are undecided") {
  CHECK(verdict_after(1, learning(20)) == Verdict::undecided);
  CHECK(verdict_after(9, learning(2)) == Verdict::undecided);
  CHECK(verdict_after(40, [](int64_t step) { return Step{.loss = 2 + (0.05 * noise(step))}; }) == Verdict::undecided);
}

// It learns as `learning(20)` does, and after step `turn` its loss is `later(step)`.
EndEvent end_after_turn(int64_t turn, const std::function<double(int64_t)>& later) {
  ScriptedRun run;
  run.run_to(turn, learning(20));
  run.run_to(1024, [&](int64_t step) { return Step{.loss = later(step) + (0.05 * noise(step))}; });
  return run.conclude();
}

TEST_CASE("a loss that has risen is neither improving nor converged") {
  const EndEvent flat = end_after_turn(512, [](int64_t) { return 0.6; });
  CHECK(flat.verdict == Verdict::stalled);
  CHECK_THAT(flat.summary, ContainsSubstring("It rose from 0.") && ContainsSubstring(" to 0."));
  CHECK(end_after_turn(512, [](int64_t) { return 3.0; }).verdict == Verdict::diverged);
  CHECK(end_after_turn(1000, [](int64_t) { return 1.0; }).verdict == Verdict::stalled);
  CHECK(end_after_turn(512, [](int64_t step) { return 1000.0 / static_cast<double>(step); }).verdict ==
        Verdict::undecided);
}

TEST_CASE("a rise that noise could have made is no stall") {
  // The difference of two quarters has a standard error of 0.035.
  const auto rising_by = [](double rise) {
    return [rise](int64_t step) { return Step{.loss = 0.8 + (step > 192 ? rise : 0) + (step % 2 == 0 ? 0.2 : -0.2)}; };
  };
  CHECK(verdict_after(256, rising_by(0.11)) == Verdict::undecided);
  CHECK(verdict_after(256, rising_by(0.2)) == Verdict::stalled);
}

TEST_CASE("a few hard batches that hold the mean at chance are no stall") {
  CHECK(verdict_after(1024, [](int64_t step) { return Step{.loss = ln10 * (step % 8 == 0 ? 6.6 : 0.2)}; }) ==
        Verdict::undecided);
}

TEST_CASE("a burst that has passed is no stall") {
  const auto burst = [](int64_t step) { return step > 800 && step < 850 ? 1.5 : 0.3; };
  CHECK(end_after_turn(512, burst).verdict == Verdict::undecided);
}

TEST_CASE("a pretrained model that ends worse than it began has not converged") {
  ScriptedRun run({}, classifier(), {.loss = 0.2});
  run.run_to(1000, [](int64_t step) { return Step{.loss = 0.6 + (0.05 * noise(step))}; });
  CHECK(run.conclude().verdict == Verdict::stalled);
}

EndEvent end_with_one_evaluation(const std::function<Step(int64_t)>& script, double loss) {
  RunFacts facts = classifier();
  facts.eval_guess_loss = 2.25;
  ScriptedRun run({}, facts);
  run.run_to(1000, script);
  run.guards.note({.step = 1000, .loss = loss});
  return run.conclude();
}

TEST_CASE("a model that does not beat guessing on the evaluation data gets no good word") {
  const EndEvent memorised = end_with_one_evaluation(learning(500), 4);
  CHECK(memorised.verdict == Verdict::overfitting);
  CHECK_THAT(memorised.summary, ContainsSubstring("no better than guessing on the evaluation data: 4 against 2.25"));
  CHECK_THAT(end_with_one_evaluation(learning(500), 2.24).summary, ContainsSubstring("hardly better than guessing"));

  const auto from_far_above = [](int64_t step) {
    return Step{.loss = 2.3 + (1e-4 * static_cast<double>(1000 - step))};
  };
  CHECK(end_with_one_evaluation(from_far_above, 2.4).verdict == Verdict::undecided);
  CHECK(end_with_one_evaluation(learning(20), not_a_number).verdict == Verdict::undecided);

  const EndEvent sound = end_with_one_evaluation(learning(20), 0.5);
  CHECK(sound.verdict == Verdict::converged);
  CHECK_THAT(sound.summary, !ContainsSubstring("better than guessing"));
}

TEST_CASE("an average of the weights that lags behind is not taken for overfitting") {
  const auto end_with = [](double ema_decay) {
    RunFacts facts = classifier();
    facts.eval_guess_loss = 2.25;
    facts.ema_decay = ema_decay;
    ScriptedRun run({}, facts);
    run.run_to(1000, learning(500));
    run.guards.note({.step = 1000, .loss = 2.24});
    return run.conclude();
  };
  // After 1,000 steps, the first weights are 90% of the one average and 0.004% of the other.
  const EndEvent lagging = end_with(0.9999);
  CHECK(lagging.verdict == Verdict::improving);
  CHECK_THAT(lagging.summary, ContainsSubstring("lower optimizer.ema_decay"));
  CHECK(end_with(0.99).verdict == Verdict::overfitting);
}

TEST_CASE("a model that does well on the evaluation data has not stalled at chance") {
  const auto flat = [](int64_t step) { return Step{.loss = ln10 + (0.05 * noise(step))}; };
  CHECK(end_with_one_evaluation(flat, 1.5).verdict == Verdict::undecided);
  CHECK(end_with_one_evaluation(flat, 2.25).verdict == Verdict::stalled);
}

TEST_CASE("an evaluation from before the model had learnt is no sign of overfitting") {
  RunFacts facts = classifier();
  facts.eval_guess_loss = ln10;
  ScriptedRun run({}, facts);
  run.run_to(5, Step{.loss = ln10});
  run.guards.note({.step = 5, .loss = 2.31});
  run.run_to(1000, learning(500));
  CHECK(run.conclude().verdict == Verdict::undecided);
}

TEST_CASE("class weights are advised only if a class that is missed is rare") {
  const auto advice = [](int64_t samples) {
    return warn_of_missed_classes({.classes = {{"a", 100, 100 + samples}, {"b", samples, 0}}}, true).value();
  };
  CHECK_THAT(advice(10), ContainsSubstring("class_weights"));
  CHECK(advice(100) == "Class \"b\" is never predicted, though the evaluation data has it.");
}

TEST_CASE("label smoothing's floor is not mistaken for the loss of guessing") {
  RunFacts facts = classifier();
  facts.guess_loss = 0.209;
  facts.least_loss = 0.2;
  ScriptedRun run({}, facts);
  run.run_to(1000, Step{.loss = 0.204});
  CHECK(run.log().empty());
  CHECK(run.conclude().verdict == Verdict::converged);
}

TEST_CASE("the summary lists rollbacks and the first skips, and counts the rest") {
  ScriptedRun run;
  run.guards.set_history({.rollbacks = 1, .lines = {"step 9: rollback"}});
  run.run_to(1000, [](int64_t step) { return Step{.loss = step % 40 == 0 ? 1e9 : 0.5}; });
  CHECK_THAT(run.conclude().summary, ContainsSubstring("\n  step 9: rollback\n  step 40: skip (spike, loss)\n"));
  CHECK_THAT(run.conclude().summary, ContainsSubstring("step 400: skip (spike, loss)\n  and 15 more"));
}

TEST_CASE("the summary gives the losses, a sick layer and a rate that was cut") {
  ScriptedRun run;
  run.guards.set_history({.rollbacks = 2, .lr_scale = 0.01});
  run.run_to(64, Step{.loss = 1.5, .dead_units = 24});
  const EndEvent end = run.conclude();
  CHECK(end.verdict == Verdict::stalled);
  CHECK_THAT(end.summary, ContainsSubstring("began at 2.303 and averaged 1.5 over the last 16 steps"));
  CHECK_THAT(end.summary, ContainsSubstring("24 of the 32 units of layer act (relu) are dead"));
  CHECK_THAT(end.summary, ContainsSubstring("from 0.1 to 0.001"));
}

}  // namespace
}  // namespace lockstep::test
