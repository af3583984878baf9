#include "launch/hostfile.hpp"

#include "support/catch.hpp"
#include "support/helpers.hpp"

namespace lockstep {
namespace {

std::string hosts_read_from(std::string_view content) {
  const test::TemporaryFolder folder;
  return format_hostfile(read_hostfile(folder.write("hosts", content)));
}

std::string refusal_to_read(std::string_view content) {
  return test::error_of([&] { hosts_read_from(content); });
}

TEST_CASE("a hostfile gives slots in each of Open MPI's spellings") {
  for (const char* line : {"a slots=4", "a cpu=4", "a count=4", "a\tslots = 4 ", "a slots= 4 max_slots =8",
                           "a max_slots=4", "a max-slots=4", "a slots-max=4", "a cpu_max=4", "a max-count=4",
                           "a\na\na\na", "a slots=3\na", "a slots=4 max_slots=0"}) {
    CAPTURE(line);
    CHECK(hosts_read_from(line) == "a slots=4\n");
  }
}

TEST_CASE("a hostfile may have any style of comment, line end and byte-order mark") {
  using namespace std::string_view_literals;
  for (const std::string_view content :
       {"# ours\na slots=4# new\n\n  b"sv, "a slots=4 // new\n//c\nb//"sv, "/* c\n d **/a slots=4 /* e */ b"sv,
        "a slots=4\r\nb\r\n"sv, "a slots=4 # new\rb\r"sv, "\357\273\277a slots=4\nb # café"sv,
        "a slots=4 # caf\351\nb"sv, "\377\376a\0 \0c\0p\0u\0=\0004\0\n\0b\0"sv}) {
    CAPTURE(content);
    CHECK(hosts_read_from(content) == "a slots=4\nb slots=1\n");
  }
}

TEST_CASE("a hostfile gives users, ports and addresses") {
  CHECK(hosts_read_from("me@192.0.2.1 port=2222\nb.example.org user-name=you slots=2\n7") ==
        "me@192.0.2.1 slots=1 port=2222\nyou@b.example.org slots=2\n7 slots=1\n");
}

TEST_CASE("a host that is excluded, or has no slots, gets no rank") {
  CHECK(hosts_read_from("^b\nhead slots=0\na\nb slots=2\nc.example.org\n^me@c") == "a slots=1\n");
  CHECK(hosts_read_from("192.0.2.1\n192.0.2.2\n^192.0.2.2") == "192.0.2.1 slots=1\n");
}

TEST_CASE("what cannot be followed in a hostfile is refused by name and line") {
  const auto [line, words] = GENERATE(table<const char*, const char*>({
      {"b slot=4", "cannot use \"slot=4\""},
      {"b 4", "cannot use \"4\" without a value"},
      {"b slots=", "cannot use \"slots\" without a value"},
      {"b slots=four", "slots must be a number"},
      {"b slots=1 cpu=2", "slots is given twice"},
      {"b sockets=2", "binds no rank"},
      {"b port=0", "port must be a number"},
      {"b:4", "MPICH"},
      {"b,c", "is no host name"},
      {"-oProxyCommand", "is no host name"},
      {"first.last@b", "~/.ssh/config"},
      {"you@a", "another user"},
      {"fe80::1", "IPv6"},
      {"+n0", "relative host"},
      {"rank 0=b slot=1", "rankfile"},
      {"b /* c */ slots=4", "has no host before it"},
      {"b /* c", "never closed"},
  }));
  const std::string refusal = refusal_to_read(std::string("/*\r\n*/ me@a\r\n") + line);
  CHECK_THAT(refusal, ContainsSubstring("hosts, line 3: ") && ContainsSubstring(words));
}

TEST_CASE("a hostfile without a host is refused, unless it is the default one") {
  const test::TemporaryFolder folder;
  for (const char* content : {"", "# none\n"}) {
    CHECK_THAT(refusal_to_read(content), ContainsSubstring("names no host"));
    CHECK(read_default_hostfile(folder.write("default", content)).empty());
  }
  CHECK_THAT(refusal_to_read("a\n^a"), ContainsSubstring("names no host"));
  CHECK_THAT(test::error_of([&] { read_hostfile(folder.path() / "missing"); }), ContainsSubstring("cannot read"));
}

}  // namespace
}  // namespace lockstep
