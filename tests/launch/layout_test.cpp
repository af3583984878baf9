#include "launch/layout.hpp"

#include "lockstep/system/machine.hpp"
#include "support/catch.hpp"
#include "support/helpers.hpp"

namespace lockstep {
namespace {

std::string placement_of(const LaunchOptions& options, const Variables& environment = {}, const std::string& etc = "") {
  const JobLayout layout = list_hosts(options, {environment, etc}).full();
  std::string text = layout.is_local ? "local" : "spread";
  for (const Host& host : layout.hosts) text += fmt::format(" {}:{}", host.name, host.ranks);
  return text;
}

std::string refusal_of(const LaunchOptions& options, const Variables& environment = {}) {
  return test::error_of([&] { placement_of(options, environment); });
}

TEST_CASE("without hosts, a job is local") {
  CHECK(placement_of({}) == "local localhost:1");
  CHECK(placement_of({.ranks_per_host = "5", .host_count = "1:1", .standalone = true}) == "local localhost:5");
}

TEST_CASE("hosts get their slots, unless a number of ranks is given for all") {
  CHECK(placement_of({.hosts = {"a:4", "b", "a"}}) == "spread a:5 b:1");
  CHECK(placement_of({.ranks_per_host = "2", .host_count = "2", .hosts = {"a:4", "b", "c"}}) == "spread a:2 b:2");
}

TEST_CASE("one host under two names is one host") {
  CHECK(placement_of({.hosts = {"localhost:2", host_name(), "127.0.0.1"}}) == "local localhost:4");
  CHECK(placement_of({.hosts = {"a.one", "b", "a"}}) == "spread a.one:2 b:1");
  const LaunchOptions namesakes{.hosts = {"a.one", "a.two"}};
  CHECK_THAT(refusal_of(namesakes), ContainsSubstring("keep_fqdn_hostnames"));
  CHECK(placement_of(namesakes, {{"OMPI_MCA_orte_keep_fqdn_hostnames", "true"}}) == "spread a.one:1 a.two:1");
}

TEST_CASE("no host gets more ranks than its max_slots") {
  const test::TemporaryFolder folder;
  const auto file = folder.write("hosts", "a slots=2 max_slots=4");
  CHECK(placement_of({.ranks_per_host = "4", .hostfile = file}) == "spread a:4");
  CHECK_THAT(refusal_of({.ranks_per_host = "5", .hostfile = file}), ContainsSubstring("its max_slots is 4"));
}

TEST_CASE("Open MPI's default hostfile is used unless flags name the hosts") {
  const test::TemporaryFolder folder;
  const std::string file = folder.write("hosts", "a slots=2\nb");
  const Variables pod{{GENERATE("OMPI_MCA_orte_default_hostfile", "PRTE_MCA_prte_default_hostfile"), file},
                      {"OMPI_MCA_orte_set_default_slots", "3"}};
  CHECK(placement_of({}, pod) == "spread a:2 b:3");
  CHECK(placement_of({.ranks_per_host = "4", .host_count = "1"}, pod) == "spread a:4");
  CHECK(placement_of({.hosts = {"c"}}, pod) == "spread c:1");
  CHECK(placement_of({.standalone = true}, pod) == "local localhost:1");
  CHECK_THAT(refusal_of({.ranks_per_host = "auto"}, pod), ContainsSubstring("counts on this host"));
  CHECK_THAT(refusal_of({.hostfile = file}, {{"OMPI_MCA_orte_set_default_slots", "cores"}}),
             ContainsSubstring("OMPI_MCA_orte_set_default_slots must be a number"));
  CHECK_THAT(refusal_of({}, {{"OMPI_MCA_orte_default_hostfile", file + "s"}}), ContainsSubstring("default hostfile"));
}

TEST_CASE("a variable wins over the user's mca-params.conf, and that over the installation's") {
  const test::TemporaryFolder folder;
  const std::string etc = folder.path();
  for (const char* name : {"openmpi-default-hostfile", "prte-default-hostfile"}) folder.write(name, "usual");
  CHECK(placement_of({}, {}, etc) == "spread usual:1");
  folder.write("openmpi-mca-params.conf", "orte_default_hostfile=" + folder.write("shared", "shared").string());
  CHECK(placement_of({}, {}, etc) == "spread shared:1");
  std::filesystem::create_directory(folder.path() / ".openmpi");
  folder.write("own", "own");
  folder.write(".openmpi/mca-params.conf", " orte_default_hostfile = ~/own \n# orte_default_hostfile = none\n");
  CHECK(placement_of({}, {{"HOME", etc}}, etc) == "spread own:1");
  CHECK(placement_of({}, {{"HOME", etc}, {"OMPI_MCA_orte_default_hostfile", "none"}}, etc) == "local localhost:1");
}

TEST_CASE("a range keeps the hosts beyond MAX as spares, and one number does not") {
  const auto sizes = [](const char* count) {
    const HostList list = list_hosts({.host_count = count, .hosts = {"a", "b", "c"}}, {});
    return fmt::format("{}:{} of {}{}", list.min, list.max, list.hosts.size(), list.is_range ? ", a range" : "");
  };
  CHECK(sizes("2") == "2:2 of 2");
  CHECK(sizes("3:3") == "3:3 of 3");
  CHECK(sizes("2:2") == "2:2 of 3, a range");
  CHECK(sizes("1:8") == "1:3 of 3, a range");
}

TEST_CASE("flags that make no sense together, or at all, are refused") {
  for (const char* count : {"0", "-1", "2x", "", "99999999999"}) {
    CHECK_THAT(refusal_of({.ranks_per_host = count}), ContainsSubstring("--nproc-per-node must be"));
  }
  CHECK_THAT(refusal_of({.host_count = "1:4"}), ContainsSubstring("no hosts are named"));
  CHECK_THAT(refusal_of({.host_count = "2:1", .hosts = {"a", "b"}}), ContainsSubstring("MIN must not be above MAX"));
  CHECK_THAT(refusal_of({.host_count = "2"}), ContainsSubstring("no hosts are named"));
  CHECK_THAT(refusal_of({.host_count = "3", .hosts = {"a", "b"}}), ContainsSubstring("only 2 hosts"));
  CHECK_THAT(refusal_of({.hosts = {"a"}, .hostfile = "hosts"}), ContainsSubstring("not both"));
  CHECK_THAT(refusal_of({.hosts = {"a"}, .standalone = true}), ContainsSubstring("--standalone"));
  CHECK_THAT(refusal_of({.hosts = {"-v"}}), ContainsSubstring("is no host name"));
  CHECK_THAT(refusal_of({.interface = "eth0"}), ContainsSubstring("runs on one"));
}

}  // namespace
}  // namespace lockstep
