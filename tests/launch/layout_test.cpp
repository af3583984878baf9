#include "launch/layout.hpp"

#include <cstdlib>

#include "support/catch.hpp"
#include "support/helpers.hpp"

namespace lockstep {
namespace {

std::string layout_of(const LaunchOptions& options) {
  const JobLayout layout = plan_layout(options);
  std::string text = layout.is_local ? "local" : "spread";
  for (const Host& host : layout.hosts) text += fmt::format(" {}:{}", host.name, host.ranks);
  return text;
}

std::string refusal_of(const LaunchOptions& options) {
  return test::error_of([&] { plan_layout(options); });
}

TEST_CASE("without hosts, a job is local") {
  CHECK(layout_of({}) == "local localhost:1");
  CHECK(layout_of({.ranks_per_host = "5", .host_count = "1:1", .standalone = true}) == "local localhost:5");
}

TEST_CASE("hosts get their slots, unless a number of ranks is given for all") {
  CHECK(layout_of({.hosts = {"a:4", "b", "a"}}) == "spread a:5 b:1");
  CHECK(layout_of({.ranks_per_host = "2", .host_count = "2", .hosts = {"a:4", "b", "c"}}) == "spread a:2 b:2");
}

TEST_CASE("a hostfile may have comments, and its mistakes are named by line") {
  const test::TemporaryFolder folder;
  CHECK(layout_of({.hostfile = folder.write("good", "# ours\na slots=4 # new\r\n\n  b")}) == "spread a:4 b:1");
  CHECK_THAT(refusal_of({.hostfile = folder.write("bad", "a\nb slot=4\n")}),
             ContainsSubstring("line 2: cannot use \"slot=4\""));
  CHECK_THAT(refusal_of({.hostfile = folder.write("empty", "# none\n")}), ContainsSubstring("names no host"));
  CHECK_THAT(refusal_of({.hostfile = folder.path() / "missing"}), ContainsSubstring("cannot read"));
}

TEST_CASE("several unnamed hosts come from Slurm's allocation") {
  const LaunchOptions options{.ranks_per_host = "4", .host_count = "2"};
  ::setenv("SLURM_JOB_NUM_NODES", "3", 1);
  CHECK(layout_of(options) == "spread :4 :4");
  ::setenv("SLURM_JOB_NUM_NODES", "1", 1);
  CHECK_THAT(refusal_of(options), ContainsSubstring("the Slurm job has 1"));
  ::unsetenv("SLURM_JOB_NUM_NODES");
  CHECK_THAT(refusal_of(options), ContainsSubstring("--hostfile"));
}

TEST_CASE("flags that make no sense together, or at all, are refused") {
  for (const char* count : {"0", "-1", "2x", "", "99999999999"}) {
    CHECK_THAT(refusal_of({.ranks_per_host = count}), ContainsSubstring("--nproc-per-node must be"));
  }
  CHECK_THAT(refusal_of({.host_count = "1:4"}), ContainsSubstring("is a range"));
  CHECK_THAT(refusal_of({.host_count = "3", .hosts = {"a", "b"}}), ContainsSubstring("only 2 hosts"));
  CHECK_THAT(refusal_of({.hosts = {"a"}, .hostfile = "hosts"}), ContainsSubstring("not both"));
  CHECK_THAT(refusal_of({.hosts = {"a"}, .standalone = true}), ContainsSubstring("--standalone"));
  CHECK_THAT(refusal_of({.hosts = {"-v"}}), ContainsSubstring("is no host name"));
  CHECK_THAT(refusal_of({.interface = "eth0"}), ContainsSubstring("runs on one"));
}

}  // namespace
}  // namespace lockstep
