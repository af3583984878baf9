#include "launch/mpirun.hpp"

#include "launch/rank_output.hpp"
#include "support/catch.hpp"

namespace lockstep {
namespace {

std::string line_of(const Invocation& command) {
  std::string line;
  for (const std::string& argument : command.arguments) line += argument + " ";
  return line;
}

TEST_CASE("a local job keeps to shared memory, unless the user has set otherwise") {
  const JobLayout layout{.hosts = {{.name = "localhost", .ranks = 2}}};
  const Invocation command = mpirun_command({}, {.layout = layout, .environment = {{"OMPI_MCA_pml", "ucx"}}});
  CHECK(command.environment.at("OMPI_MCA_btl") == "self,vader");
  CHECK(command.environment.at("OMPI_MCA_pml") == "ucx");
}

TEST_CASE("OpenMP spins only briefly, unless the user has chosen how it waits") {
  const auto spin_count = [](const Variables& user) {
    return mpirun_command({}, {.layout = {.hosts = {{.ranks = 2}}}, .environment = user}).environment["GOMP_SPINCOUNT"];
  };
  CHECK(spin_count({}) == "10000");
  CHECK(spin_count({{"GOMP_SPINCOUNT", "5"}}) == "5");
  CHECK(spin_count({{"OMP_WAIT_POLICY", "active"}}).empty());
}

TEST_CASE("ranks on other hosts get the job's token, which stays off the command line") {
  const JobLayout layout{.hosts = {{.name = "a", .ranks = 4}, {.name = "b", .ranks = 4}}, .is_local = false};
  const Invocation command = mpirun_command({.command = {"lockstep", "train"}, .interface = "ib0"},
                                            {.layout = layout, .monitor_address = "secret"});
  CHECK_THAT(line_of(command), ContainsSubstring("-np 8 --host a:4,b:4 --map-by slot -x GOMP_SPINCOUNT -x "
                                                 "LOCKSTEP_MONITOR -x NCCL_SOCKET_IFNAME lockstep train"));
  CHECK_THAT(line_of(command), !ContainsSubstring("secret"));
  CHECK(command.environment.at("LOCKSTEP_MONITOR") == "secret");
  CHECK(command.environment.at("OMPI_MCA_btl_tcp_if_include") == "ib0");
  CHECK_FALSE(command.environment.contains("OMPI_MCA_btl"));
  CHECK(command.environment.at("OMPI_MCA_mpi_ft_enable") == "1");
}

TEST_CASE("of mpirun's own words, only the news is kept") {
  CHECK(mpirun_complaints("ssh: no route to b\n"
                          "----------\nmpirun noticed that process rank 1 exited\non signal 9.\n----------\n") ==
        "\n    ssh: no route to b");
}

TEST_CASE("tagged output is dealt to its ranks, wherever the reads cut it") {
  const std::string stream =
      "[1,0]<stdout>:loss [0,1]\n[1,12]<stdout>:half[1,0]<stdout>:\rbar\nown words\n[prterun-a-7@1,12]<stdout>:way";
  const size_t read_size = GENERATE(1, 7, 1000);
  std::map<int, std::string> texts;
  TagSplitter splitter([&](std::optional<int> rank, std::string_view text) { texts[rank.value_or(-1)] += text; });
  for (size_t start = 0; start < stream.size(); start += read_size) splitter.feed(stream.substr(start, read_size));
  splitter.flush();
  CHECK(texts == std::map<int, std::string>{{-1, "own words\n"}, {0, "loss [0,1]\n\rbar\n"}, {12, "halfway"}});
}

}  // namespace
}  // namespace lockstep
