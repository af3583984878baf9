#include <cmath>

#include "lockstep/system/cpu_quota.hpp"
#include "lockstep/system/host_memory.hpp"
#include "support/catch.hpp"
#include "support/helpers.hpp"

namespace lockstep {
namespace {

TEST_CASE("the quota is the least of a control group and those above it") {
  const test::TemporaryFolder root;
  CHECK(std::isinf(cpu_quota(root.path())));
  SECTION("version 2") {
    root.write("proc/self/cgroup", "0::/jobs/mine\n");
    root.write("sys/fs/cgroup/jobs/mine/cpu.max", "max 100000\n");
    CHECK(std::isinf(cpu_quota(root.path())));
    root.write("sys/fs/cgroup/jobs/cpu.max", "250000 100000\n");
  }
  SECTION("version 1, in a container") {
    const std::string listed = GENERATE("cpu,cpuacct", "cpuacct,cpu");
    root.write("proc/self/cgroup", "3:cpuset:/\n2:" + listed + ":/docker/1f2e\n");
    root.write("sys/fs/cgroup/cpuset/tasks", "1\n");
    root.write("sys/fs/cgroup/cpu,cpuacct/cpu.cfs_period_us", "100000\n");
    root.write("sys/fs/cgroup/cpu,cpuacct/cpu.cfs_quota_us", "-1\n");
    CHECK(std::isinf(cpu_quota(root.path())));
    root.write("sys/fs/cgroup/cpu,cpuacct/cpu.cfs_quota_us", "250000\n");
  }
  CHECK(cpu_quota(root.path()) == 2.5);
}

TEST_CASE("a memory limit counts wherever it stands above the process") {
  const test::TemporaryFolder root;
  const size_t whole = host_memory(root.path());
  root.write("proc/self/cgroup", "0::/jobs/mine\n");
  root.write("sys/fs/cgroup/jobs/mine/memory.max", "max\n");
  CHECK(host_memory(root.path()) == whole);
  root.write("sys/fs/cgroup/jobs/memory.max", "5000000\n");
  CHECK(host_memory(root.path()) == 5000000);
  root.write("proc/self/cgroup", "4:memory:/docker/1f2e\n");
  root.write("sys/fs/cgroup/memory/memory.limit_in_bytes", "3000000\n");
  CHECK(host_memory(root.path()) == 3000000);
}

}  // namespace
}  // namespace lockstep
