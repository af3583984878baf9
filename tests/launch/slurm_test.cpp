#include "launch/slurm/job.hpp"
#include "support/catch.hpp"
#include "support/helpers.hpp"

namespace lockstep {
namespace {

TEST_CASE("Slurm's tasks per node repeat a count, as sbatch's manual shows") {
  CHECK(parse_tasks_per_node("2(x3),1") == std::vector{2, 2, 2, 1});
  CHECK(parse_tasks_per_node("12") == std::vector{12});
  for (const char* text : {"", "2(x", "2(x0)", "a", "1,,2"}) {
    CHECK_THAT(test::error_of([&] { parse_tasks_per_node(text); }), ContainsSubstring("tasks per node"));
  }
}

TEST_CASE("a node's cores are those in any of its tasks' masks") {
  CHECK(cores_on_node({{"SLURM_CPU_BIND_LIST", "0x00000000000000003,0x10000000000000A00"}}) ==
        std::vector{0, 1, 9, 11, 64});
  CHECK(cores_on_node({}).empty());
}

TEST_CASE("the shell that salloc opens on a node is no task of a step") {
  const auto job = SlurmJob::find({{"SLURM_JOB_ID", "7"},
                                   {"SLURM_STEP_ID", "4294967290"},
                                   {"SLURM_STEP_TASKS_PER_NODE", "1"},
                                   {"SLURM_NTASKS", "8"},
                                   {"SLURM_TASKS_PER_NODE", "4(x2)"}});
  CHECK((job && !job->task && job->tasks_per_node == std::vector{4, 4}));
}

}  // namespace
}  // namespace lockstep
