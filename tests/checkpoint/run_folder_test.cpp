#include <unistd.h>

#include "fixtures.hpp"
#include "support/catch.hpp"

namespace lockstep {
namespace {

namespace fs = std::filesystem;
using test::content_of;
using test::entries_of;
using test::error_of;
using test::Names;
using test::snapshot_of;

TEST_CASE("nothing is written before a run begins") {
  test::Run run;
  CHECK_FALSE(run.open().newest_checkpoint());
  CHECK(entries_of(run.parent.path()).empty());
  CHECK(run.notices.text.empty());

  run.train({1, 2});
  run.parent.write("run/checkpoints/step-00000002/state.json", "torn");
  const auto before = snapshot_of(run.path);
  run.open({.fresh = GENERATE(false, true)}).newest_checkpoint();
  CHECK(snapshot_of(run.path) == before);
}

TEST_CASE("a folder is locked for as long as its job lives") {
  test::Run run;
  RunFolder rival = run.open();
  {
    const RunFolder holder = run.start();
    CHECK_THAT(error_of([&] { run.open({.fresh = true}); }), ContainsSubstring(fmt::format("pid {} ", ::getpid())));
    CHECK_THAT(error_of([&] { rival.begin("{}"); }), ContainsSubstring("locked"));
  }
  CHECK_NOTHROW(run.start());
}

TEST_CASE("damaged checkpoints are named and set aside, and the one before is used") {
  test::Run run;
  run.train({1, 2, 3});
  fs::remove(run.checkpoints / "step-00000002/optimizer.safetensors");
  fs::rename(run.checkpoints / "step-00000003", run.checkpoints / "step-00000004");
  CHECK(run.resume_step() == 1);
  CHECK_THAT(run.notices.text, ContainsSubstring("step-00000002 is damaged: optimizer.safetensors is missing"));
  CHECK_THAT(run.notices.text, ContainsSubstring("step-00000004 is damaged: it holds step 3"));
  run.start();
  CHECK(entries_of(run.checkpoints) == Names{"damaged", "step-00000001"});
  CHECK(entries_of(run.checkpoints / "damaged") == Names{"step-00000002", "step-00000004"});
}

TEST_CASE("with every checkpoint damaged, each attempt fails until the run is started afresh") {
  test::Run run;
  run.train({1});
  run.parent.write("run/checkpoints/step-00000001/model.safetensors", "");
  for (int attempt = 0; attempt < 2; ++attempt) {
    CHECK_THAT(error_of([&] { run.start(); }, ExitCode::storage), ContainsSubstring("--fresh"));
  }
  CHECK_NOTHROW(run.start({.fresh = true}));
}

TEST_CASE("a newer format is refused, not set aside") {
  test::Run run;
  run.train({1, 2});
  run.parent.write("run/checkpoints/step-00000002/state.json", R"({"format": 3})");
  CHECK_THAT(error_of([&] { run.start(); }), ContainsSubstring("step-00000002 is in format 3"));
}

TEST_CASE("a folder that never completed a checkpoint starts at step 0, and says so") {
  test::Run run;
  run.train({});
  run.parent.write("run/checkpoints/partial-step-00000001/model.safetensors", "torn");
  run.start();
  CHECK_THAT(run.notices.text, ContainsSubstring("starts at step 0"));
  CHECK(entries_of(run.checkpoints).empty());
}

TEST_CASE("a fresh start moves the old run aside, and leaves the user's files") {
  test::Run run;
  run.parent.write("run/net.json", "the user's");
  run.train({1});
  run.start().record({.rollbacks = 2, .drills = {"crash@1"}});
  run.parent.write("run/metrics.jsonl", "old lines");
  const auto checkpoints = snapshot_of(run.checkpoints);

  CHECK(run.start({.fresh = true}).recovery() == RecoveryState{});
  run.start({.fresh = true});
  CHECK(entries_of(run.path) ==
        Names{"checkpoints", "config.json", "ledger.json", "lockstep.lock", "net.json", "previous"});
  CHECK(entries_of(run.path / "previous") == Names{"run-1", "run-2"});
  CHECK(snapshot_of(run.path / "previous/run-1/checkpoints") == checkpoints);
  CHECK(content_of(run.path / "previous/run-1/metrics.jsonl") == "old lines");
}

TEST_CASE("a config.json that is the user's is never overwritten") {
  test::Run run;
  run.parent.write("run/config.json", "the user's");
  const bool fresh = GENERATE(false, true);
  CHECK_THAT(error_of([&] { run.start({.fresh = fresh}); }), ContainsSubstring("would overwrite"));
  CHECK(entries_of(run.path) == Names{"config.json"});
}

TEST_CASE("a checkpoint's folder is not taken for an empty run folder") {
  test::Run run;
  run.train({1});
  CHECK_THAT(error_of([&] { RunFolder({.path = run.checkpoints / "step-00000001"}, run.notices); }),
             ContainsSubstring("is a checkpoint, not a run folder"));
}

TEST_CASE("a fresh run can start from the weights of the run that it moves aside, and can restart") {
  test::Run run;
  run.train({1});
  const fs::path weights = run.checkpoints / "step-00000001/model.safetensors";
  const std::string content = content_of(weights);
  run.open({.fresh = true, .init_from = weights})
      .begin(fmt::format(R"({{"model": {{"init_from": "{}"}}}})", weights.string()));
  CHECK(content_of(*run.open({.init_from = weights}).initial_weights()) == content);
  CHECK(run.open({.init_from = "/mistyped"}).initial_weights() == "/mistyped");
}

TEST_CASE("the ledger outlives a job, and a garbled one is an error") {
  test::Run run;
  const RecoveryState recovery{
      .rollbacks = 2, .lr_scale = 0.1 * 0.1, .drills = {"spike@5"}, .actions = {"step 5: skipped"}};
  run.start().record(recovery);
  CHECK(run.open().recovery() == recovery);
  run.parent.write("run/ledger.json", GENERATE("", "{}", R"({"rollbacks": "two"})"));
  CHECK_THAT(error_of([&] { run.open(); }, ExitCode::storage), ContainsSubstring("ledger.json is damaged"));
}

TEST_CASE("a rate that was cut does not pass to another run, even with no checkpoint left") {
  test::Run run;
  run.start().roll_back(0, {.rollbacks = 1, .lr_scale = 0.1});
  CHECK_THAT(error_of([&] { run.open().begin(R"({"seed": 2})"); }), ContainsSubstring("seed: was 1, is now 2"));
}

}  // namespace
}  // namespace lockstep
