#include <cmath>

#include "scripted_run.hpp"
#include "support/catch.hpp"

namespace lockstep::test {
namespace {

/// LoRA on a language model, whose answers' tokens have an entropy of 5.
RunFacts chat_model() {
  return {.parameters = {{"q.lora_A.weight", "q"},
                         {"q.lora_B.weight", "q"},
                         {"v.lora_A.weight", "v"},
                         {"v.lora_B.weight", "v"}},
          .classes = 49152,
          .guess_loss = 5,
          .base_rate = 0.001,
          .global_batch = 4,
          .fine_tunes = true,
          .adaptive = true,
          .branches = true};
}

ScriptedRun fine_tune_from(double loss, const RunFacts& facts = chat_model()) {
  return ScriptedRun({}, facts, {.loss = loss, .samples = 4});
}

TEST_CASE("a fine-tune whose loss varies ninefold between batches, far below chance, raises no alarm") {
  ScriptedRun run = fine_tune_from(0.9);
  run.run_to(600, [](int64_t step) {
    return Step{
        .loss = std::pow(3, noise(step)), .grad_norm = std::pow(10, noise(-step)), .samples = 4, .starved = step == 1};
  });
  CHECK(run.log().empty());
  CHECK(run.conclude().verdict != Verdict::stalled);
  CHECK(run.conclude().verdict != Verdict::diverged);
}

TEST_CASE("a fine-tune that knows its data by heart has converged, though its loss flutters upwards") {
  ScriptedRun run = fine_tune_from(2.5);
  run.run_to(400, [](int64_t step) {
    const double floor = step > 300 ? 0.03 : 0.004;
    return Step{.loss = (2.5 * std::exp(-0.2 * static_cast<double>(step))) + (floor * (1 + (noise(step) / 2))),
                .samples = 4};
  });
  CHECK(run.log().empty());
  CHECK(run.conclude().verdict == Verdict::converged);
}

TEST_CASE("a fine-tune that has lost what its model knew has diverged, though it beats guessing") {
  ScriptedRun run = fine_tune_from(1.5);
  run.run_to(200, [](int64_t step) { return Step{.loss = step < 5 ? 1.5 : 4.2 + (noise(step) / 10), .samples = 4}; });
  CHECK(run.log() == Log{"warn chance_level 200"});
  CHECK(run.conclude().verdict == Verdict::diverged);
}

TEST_CASE("a fine-tune that began near chance and ends above it has diverged, even while its loss falls") {
  ScriptedRun run = fine_tune_from(4);
  run.run_to(200, [](int64_t step) {
    return Step{.loss = step < 5 ? 4 : 8 - (0.01 * static_cast<double>(step)) + (noise(step) / 10), .samples = 4};
  });
  CHECK(run.conclude().verdict == Verdict::diverged);
}

TEST_CASE("a fine-tune has converged only if its loss is lower than on the pretrained weights") {
  const auto ending_at = [](double level) {
    ScriptedRun run = fine_tune_from(2);
    run.run_to(400,
               [&](int64_t step) { return Step{.loss = (step < 3 ? 2 : level) + (noise(step) / 5), .samples = 4}; });
    CHECK(run.log().empty());
    return run.conclude();
  };
  CHECK(ending_at(1.5).verdict == Verdict::converged);
  CHECK(ending_at(2).verdict == Verdict::undecided);
  CHECK(ending_at(2).summary.find("try another optimizer.lr") != std::string::npos);
}

TEST_CASE("a fine-tune that only recovers from its first steps is not improving") {
  ScriptedRun run = fine_tune_from(4.2);
  run.run_to(200, [](int64_t step) {
    return Step{.loss = step < 3 ? 4.2 : 5 - (0.004 * static_cast<double>(step)) + (noise(step) / 10), .samples = 4};
  });
  CHECK(run.conclude().verdict == Verdict::undecided);
}

TEST_CASE("idle units in a pretrained encoder are a fault only if it does not learn") {
  RunFacts encoder = chat_model();
  encoder.classes = 2;
  encoder.guess_loss = std::log(2);

  ScriptedRun learning = fine_tune_from(0.7, encoder);
  learning.run_to(400,
                  [](int64_t step) { return Step{.loss = 0.4 + (noise(step) / 10), .samples = 4, .dead_units = 25}; });
  CHECK(learning.log().empty());
  CHECK(learning.conclude().summary.find("dead") == std::string::npos);

  ScriptedRun collapsed = fine_tune_from(0.7, encoder);
  collapsed.run_to(400, {.loss = std::log(2), .samples = 4, .starved = true, .dead_units = 32});
  CHECK(collapsed.log() == Log{"rollback dead_units 200"});
}

}  // namespace
}  // namespace lockstep::test
