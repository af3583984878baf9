// Each change to a run folder is followed by an fsync. So a child process that is killed at its first fsync, then
// another at its second, and so on, visits every state that a kill can leave.

#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include <atomic>
#include <cerrno>
#include <csignal>
#include <functional>
#include <set>

#include "fixtures.hpp"
#include "lockstep/checkpoint/safetensors.hpp"
#include "support/catch.hpp"

namespace {

std::atomic<int> syncs_until_fault = 0;
std::atomic<bool> fault_kills = false;

}  // namespace

// NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name): the C library's name is a reserved one.
extern "C" int fsync(int descriptor) {
  if (--syncs_until_fault != 0) return static_cast<int>(::syscall(SYS_fsync, descriptor));
  if (fault_kills) ::raise(SIGKILL);
  errno = ENOSPC;
  return -1;
}

namespace lockstep {
namespace {

using test::checkpoint_at;
using test::entries_of;
using test::Names;
using Action = std::function<void(test::Run&)>;

bool is_killed_at(int sync, test::Run& run, const Action& job) {
  const pid_t child = ::fork();
  if (child == 0) {
    fault_kills = true;
    syncs_until_fault = sync;
    try {
      job(run);
    } catch (...) {
      ::_exit(1);
    }
    ::_exit(0);
  }
  int status = 0;
  REQUIRE(::waitpid(child, &status, 0) == child);
  REQUIRE((status == 0 || WTERMSIG(status) == SIGKILL));
  return status != 0;
}

/// Runs `job` on a run with steps 10, 20 and 30. Returns the steps that the next job started from, over all kills.
std::set<int64_t> kill_everywhere(const Action& job, const Action& check) {
  std::set<int64_t> outcomes;
  bool killed = true;
  for (int sync = 1; killed; ++sync) {
    CAPTURE(sync);
    test::Run run;
    run.train({10, 20, 30});
    killed = is_killed_at(sync, run, job);
    const int64_t step = run.resume_step();
    run.start();
    CHECK(run.resume_step() == step);
    CHECK_THAT(run.notices.text, !ContainsSubstring("damaged"));
    check(run);
    outcomes.insert(step);
  }
  return outcomes;
}

void save(test::Run& run, const Checkpoint& checkpoint) {
  RunFolder folder = run.start({.checkpoints = {.keep = 1}});
  folder.checkpoints().save(checkpoint, checkpoint.step);
  folder.checkpoints().finish();
}

void check_no_leftovers(test::Run& run) {
  for (const std::string& name : entries_of(run.checkpoints)) CHECK(name.starts_with("step-"));
}

TEST_CASE("a kill during a save or its pruning leaves the old checkpoint or the new") {
  CHECK(kill_everywhere([](test::Run& run) { save(run, checkpoint_at(40)); }, check_no_leftovers) ==
        std::set<int64_t>{30, 40});
}

TEST_CASE("a kill while a step is saved again never loses that step") {
  Checkpoint again = checkpoint_at(30);
  again.eval_loss = 0.5;
  std::set<std::optional<double>> losses;
  const Action check = [&](test::Run& run) {
    check_no_leftovers(run);
    losses.insert(open_checkpoint(run.path, run.notices).eval_loss);
  };
  CHECK(kill_everywhere([&](test::Run& run) { save(run, again); }, check) == std::set<int64_t>{30});
  CHECK(losses == std::set<std::optional<double>>{std::nullopt, 0.5});
}

TEST_CASE("a kill during a rollback leaves all of it or none") {
  const RecoveryState cut{.rollbacks = 1, .lr_scale = 0.1};
  const int64_t target = GENERATE(0, 10);
  const Action check = [&](test::Run& run) {
    const bool happened = run.resume_step() == target;
    CHECK(run.open().recovery() == (happened ? cut : RecoveryState{}));
    if (happened) CHECK(entries_of(run.checkpoints / "abandoned").size() == (target == 0 ? 3 : 2));
    run.train({40});
    CHECK(run.resume_step() == 40);
  };
  CHECK(kill_everywhere([&](test::Run& run) { run.start().roll_back(target, cut); }, check) ==
        std::set<int64_t>{target, 30});
}

TEST_CASE("a kill during a fresh start leaves the old run whole, here or aside") {
  const Action check = [](test::Run& run) {
    const auto old_run = run.resume_step() == 0 ? run.path / "previous/run-1" : run.path;
    CHECK(entries_of(old_run / "checkpoints").size() == 3);
    CHECK(exists(old_run / "ledger.json"));
  };
  CHECK(kill_everywhere([](test::Run& run) { run.start({.fresh = true}); }, check) == std::set<int64_t>{0, 30});
}

TEST_CASE("a save whose files or folder do not reach the disk is an error, prunes nothing, and leaves nothing") {
  test::Run run;
  run.train({10, 20});
  RunFolder folder = run.start({.checkpoints = {.keep = 1}});
  syncs_until_fault = GENERATE(range(1, 6));
  folder.checkpoints().save(checkpoint_at(30), 30);
  CHECK_THAT(test::error_of([&] { folder.checkpoints().finish(); }, ExitCode::storage),
             ContainsSubstring("step 30 could not be saved") && ContainsSubstring("No space left"));
  CHECK(entries_of(run.checkpoints) == Names{"step-00000010", "step-00000020"});
}

TEST_CASE("a large tensor reaches the disk in parts, so that no single fsync looks like a hang") {
  const test::TemporaryFolder folder;
  std::vector tensors{test::floats("small", {1}, {1}), HostTensor::zeros("large", {.shape = {10 << 20}})};
  tensors.back().values<float>().back() = 2;
  syncs_until_fault = 1;
  test::error_of([&] { write_safetensors(folder.path() / "cut", tensors); }, ExitCode::storage);
  CHECK(file_size(folder.path() / "cut") < tensors.back().bytes.size());

  write_safetensors(folder.path() / "whole", tensors);
  CHECK((read_safetensors(folder.path() / "whole", ExitCode::storage) == tensors));
}

}  // namespace
}  // namespace lockstep
