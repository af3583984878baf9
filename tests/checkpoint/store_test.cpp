#include <cmath>
#include <thread>

#include "fixtures.hpp"
#include "support/catch.hpp"

namespace lockstep {
namespace {

namespace fs = std::filesystem;
using test::checkpoint_at;
using test::entries_of;
using test::Names;

Checkpoint timed_save_at(int64_t step, std::optional<double> eval_loss = std::nullopt) {
  Checkpoint checkpoint = checkpoint_at(step);
  checkpoint.rollback_target = false;
  checkpoint.eval_loss = eval_loss;
  return checkpoint;
}

TEST_CASE("a checkpoint comes back as it was saved") {
  test::Run run;
  RunFolder folder = run.start();
  const Checkpoint saved = timed_save_at(500, 0.1);
  folder.checkpoints().save(saved, 500);
  std::vector<CheckpointEvent> events;
  while ((events = folder.checkpoints().poll()).empty()) std::this_thread::yield();

  CHECK(events.at(0).step == 500);
  CHECK(events.at(0).path == run.checkpoints / "step-00000500");
  CHECK(folder.checkpoints().finish().empty());
  CHECK(entries_of(events.at(0).path) == Names{"model.safetensors", "optimizer.safetensors", "state.json"});
  CHECK(folder.newest_checkpoint() == saved);
  Checkpoint for_use = saved;
  for_use.optimizer.clear();
  CHECK(open_checkpoint(events.at(0).path, run.notices) == for_use);
  CHECK(open_checkpoint(run.path, run.notices) == for_use);
}

TEST_CASE("a resume gets a checkpoint's weights and their average, and other commands the average alone") {
  test::Run run;
  RunFolder folder = run.start();
  Checkpoint saved = timed_save_at(7);
  saved.average = checkpoint_at(3).model;
  REQUIRE(saved.average != saved.model);
  folder.checkpoints().save(saved, 7);
  const fs::path place = folder.checkpoints().finish().at(0).path;
  CHECK(folder.newest_checkpoint() == saved);
  CHECK(open_checkpoint(run.path, run.notices).model == saved.average);

  fs::remove(place / "ema.safetensors");
  CHECK_THAT(test::error_of([&] { open_checkpoint(place, run.notices); }, ExitCode::storage),
             ContainsSubstring("ema.safetensors is missing"));
}

TEST_CASE("a checkpoint's small files come back, and are checked like the rest") {
  test::Run run;
  RunFolder folder = run.start();
  Checkpoint saved = timed_save_at(7, 0.1);
  saved.data = R"({"ids":3})";
  saved.files = {{"nodes.txt", "a\nb\n\xff"}, {"empty.txt", ""}};
  folder.checkpoints().save(saved, 7);
  const std::filesystem::path place = folder.checkpoints().finish().at(0).path;
  CHECK(folder.newest_checkpoint() == saved);

  write_file_atomically(place / "nodes.txt", "a\nc\n\xff");
  CHECK_THAT(test::error_of([&] { open_checkpoint(place, run.notices); }, ExitCode::storage),
             ContainsSubstring("nodes.txt does not match its checksum"));
}

TEST_CASE("every changed byte and every truncation of every file is detected") {
  test::Run run;
  run.train({1});
  const std::string name = GENERATE("model.safetensors", "optimizer.safetensors", "state.json");
  const std::string file = "run/checkpoints/step-00000001/" + name;
  const std::string intact = test::content_of(run.parent.path() / file);
  const auto is_detected = [&](const std::string& content) {
    const fs::path folder = run.parent.write(file, content).parent_path();
    return test::error_of([&] { open_checkpoint(folder, run.notices); }, ExitCode::storage).find(name) != name.npos;
  };
  for (size_t at = 0; at < intact.size(); ++at) {
    std::string flipped = intact;
    flipped[at] ^= 1;
    CAPTURE(name, at);
    REQUIRE(is_detected(flipped));
    REQUIRE(is_detected(intact.substr(0, at)));
  }
  CHECK(is_detected(intact + " "));
}

TEST_CASE("pruning keeps the newest, the best by evaluation, and the last rollback target") {
  test::Run run;
  run.train({1, 2});
  RunFolder folder = run.start({.checkpoints = {.keep = 2}});
  run.parent.write("run/checkpoints/step-00000001.backup/notes", "the user's");
  int64_t step = 2;
  for (const double loss : {double{NAN}, 0.5, 0.25, 0.3, 0.4, 0.6}) {
    ++step;
    folder.checkpoints().save(timed_save_at(step, loss), step);
  }
  CHECK(folder.checkpoints().finish().size() == 6);
  CHECK(entries_of(run.checkpoints) ==
        Names{"step-00000001.backup", "step-00000002", "step-00000005", "step-00000007", "step-00000008"});
}

TEST_CASE("the last healthy checkpoint outlasts any number of later ones, until a later one is known to be healthy") {
  test::Run run;
  run.train({10, 20});
  RunFolder folder = run.start({.checkpoints = {.keep = 1}});
  for (const int64_t step : {30, 40, 50}) folder.checkpoints().save(checkpoint_at(step), 25);
  CHECK(folder.checkpoints().rollback_target(25) == checkpoint_at(20));
  CHECK(entries_of(run.checkpoints) == Names{"step-00000020", "step-00000050"});

  folder.checkpoints().save(checkpoint_at(60), 59);
  folder.checkpoints().finish();
  CHECK(entries_of(run.checkpoints) == Names{"step-00000050", "step-00000060"});
}

TEST_CASE("a rollback passes over timed saves and damaged targets") {
  test::Run run;
  run.train({10, 20, 40});
  RunFolder folder = run.start({.checkpoints = {.keep = 9}});
  folder.checkpoints().save(timed_save_at(30), 30);
  CHECK(folder.checkpoints().rollback_target(39) == checkpoint_at(20));
  run.parent.write("run/checkpoints/step-00000020/model.safetensors", "torn");
  CHECK(folder.checkpoints().rollback_target(39) == checkpoint_at(10));
  CHECK_THAT(run.notices.text, ContainsSubstring("step-00000020 is damaged"));
  CHECK_FALSE(folder.checkpoints().rollback_target(9));
}

TEST_CASE("a step that is abandoned twice is kept twice") {
  test::Run run;
  for (int attempt = 0; attempt < 2; ++attempt) {
    run.train({10});
    run.start().roll_back(0, {.rollbacks = 1});
  }
  CHECK(entries_of(run.checkpoints / "abandoned") == Names{"step-00000010", "step-00000010.2"});
  CHECK(run.resume_step() == 0);
}

TEST_CASE("a folder that is no run, or holds no checkpoint, is refused by a reader") {
  test::Run run;
  CHECK_THAT(test::error_of([&] { open_checkpoint(run.path, run.notices); }), ContainsSubstring("does not exist"));
  run.train({});
  CHECK_THAT(test::error_of([&] { open_checkpoint(run.path, run.notices); }), ContainsSubstring("no checkpoint"));
}

TEST_CASE("checkpoint options have the documented defaults, and one must be kept") {
  const Config empty = Config::parse("{}", "net.json");
  const CheckpointOptions options = read_checkpoint_options(empty.root().section("checkpoint"));
  CHECK((options.every == 500 && options.every_s == 600 && options.keep == 3));
  const Config none = Config::parse(R"({"checkpoint": {"keep": 0}})", "net.json");
  read_checkpoint_options(none.root().section("checkpoint"));
  CHECK_THAT(test::error_of([&] { none.finish(); }), ContainsSubstring("checkpoint.keep"));
}

}  // namespace
}  // namespace lockstep
