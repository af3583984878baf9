#include "lockstep/guard/stragglers.hpp"
#include "scripted_run.hpp"
#include "support/catch.hpp"

namespace lockstep::test {
namespace {

GuardEvents compare(const std::vector<std::vector<uint64_t>>& by_rank, const RollbackHistory& history = {}) {
  ScriptedRun run;
  run.guards.set_history(history);
  run.run_to(30, Step{.loss = 2});
  return run.guards.judge(ReplicaHashes{.tensors = {"a.weight", "b.weight"}, .by_rank = by_rank});
}

TEST_CASE("equal replicas pass") { CHECK(compare({{1, 2}, {1, 2}, {1, 2}}).empty()); }

TEST_CASE("the odd rank and its tensor are named, and the rate is left alone") {
  const GuardEvent event = compare({{1, 9}, {1, 2}, {1, 2}}, {.rollbacks = 1, .lr_scale = 0.1}).at(0);
  CHECK(event.action == GuardAction::rollback);
  CHECK(event.rank == 0);
  CHECK(event.tensor == "b.weight");
  CHECK(event.to_step == 30);
  CHECK(event.lr_scale == 0.1);
}

TEST_CASE("without a majority, every rank is named and none is blamed") {
  const GuardEvent event = compare({{1, 2}, {3, 2}}).at(0);
  CHECK_FALSE(event.rank);
  CHECK_THAT(event.message, ContainsSubstring("rank 0 and rank 1"));
}

TEST_CASE("mismatches cannot roll a run back for ever") {
  CHECK(compare({{1, 2}, {3, 2}}, {.rollbacks = 3}).at(0).action == GuardAction::stop);
}

std::vector<std::string> notices_over(int64_t steps, const std::function<std::vector<RankReport>(int64_t)>& ranks) {
  StragglerWatch watch;
  std::vector<std::string> texts;
  for (int64_t step = 1; step <= steps; ++step) {
    if (const auto notice = watch.observe({.step = step, .ranks = ranks(step)})) texts.push_back(notice->text);
  }
  return texts;
}

TEST_CASE("a rank that is always slow is named once") {
  const auto texts = notices_over(
      500, [](int64_t) { return std::vector<RankReport>{{.busy_ms = 10}, {.busy_ms = 10}, {.busy_ms = 25}}; });
  REQUIRE(texts.size() == 1);
  CHECK_THAT(texts[0], ContainsSubstring("rank 2 is slow"));
  CHECK_THAT(texts[0], ContainsSubstring("25.00 ms"));
}

TEST_CASE("a rank that is slow in frequent bursts is named") {
  const auto bursts = [](int64_t step) {
    return std::vector<RankReport>{{.busy_ms = 8}, {.busy_ms = step % 2 == 0 ? 160.0 : 8.0}};
  };
  CHECK(notices_over(100, bursts).size() == 1);
}

TEST_CASE("a rank that loses most of its time in a few of many short steps is named") {
  const auto bursts = [](int64_t step) {
    return std::vector<RankReport>{{.busy_ms = 0.2}, {.busy_ms = step % 250 == 0 ? 200 : 0.2}};
  };
  CHECK(notices_over(2500, bursts).size() == 1);
}

TEST_CASE("of ranks that are held up in turn, none is slow") {
  const auto in_turn = [](int64_t step) {
    return std::vector<RankReport>{{.busy_ms = step % 2 == 0 ? 40.0 : 8.0}, {.busy_ms = step % 2 == 0 ? 8.0 : 40.0}};
  };
  CHECK(notices_over(500, in_turn).empty());
}

TEST_CASE("hiccups, and peers with nothing to do, make no rank slow") {
  const auto hiccups = [](int64_t step) {
    return std::vector<RankReport>{{.busy_ms = 10}, {.busy_ms = step % 40 == 0 ? 900.0 : 10.0}};
  };
  const auto idle_peer = [](int64_t) { return std::vector<RankReport>{{.busy_ms = 10}, {.loss = not_a_number}}; };
  CHECK(notices_over(500, hiccups).empty());
  CHECK(notices_over(500, idle_peer).empty());
}

}  // namespace
}  // namespace lockstep::test
