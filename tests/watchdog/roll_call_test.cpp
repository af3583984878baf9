#include "lockstep/watchdog/roll_call.hpp"

#include "support/catch.hpp"

namespace lockstep {
namespace {

constexpr double limit_s = 300;

// Two hosts of two ranks, all of which have waited in an all-reduce for longer than the limit.
std::vector<Attendance> waiting_job() {
  std::vector<Attendance> roll(4);
  for (int rank = 0; rank < 4; ++rank) {
    roll[rank] = {
        .presence = Presence::present, .host = rank < 2 ? "node-a" : "node-b", .pid = 7729 + rank, .idle_s = 301};
    roll[rank].status.step = 412;
    roll[rank].status.activity.assign("backward, conv1");
    roll[rank].status.waits_in.assign("the all-reduce of bucket 4");
  }
  return roll;
}

std::string trouble_in(const std::vector<Attendance>& roll) {
  const std::optional<Trouble> trouble = find_trouble(roll, limit_s);
  return trouble ? trouble->message : "none";
}

TEST_CASE("a silent rank is named, with its host, its last activity and those who wait") {
  auto roll = waiting_job();
  roll[2].status.waits_in.assign("");
  roll[2].silent_s = 300;
  CHECK(trouble_in(roll) ==
        "step 412: rank 2 (node-b, pid 7731) has not answered for 300 s. It was last in: backward, conv1.\n"
        "  Ranks 0, 1 and 3 wait for it in the all-reduce of bucket 4.");
}

TEST_CASE("ranks may wait for any time for one that advances") {
  auto roll = waiting_job();
  roll[3].status.waits_in.assign("");
  roll[3].idle_s = 299;
  CHECK(trouble_in(roll) == "none");
  roll[3].idle_s = 300;
  CHECK_THAT(trouble_in(roll), ContainsSubstring("rank 3 (node-b, pid 7732) has made no progress for 300 s"));
}

TEST_CASE("ranks that waited long for one that has just left are not in a deadlock") {
  auto roll = waiting_job();
  roll[3] = {.presence = Presence::left};
  CHECK(trouble_in(roll) == "none");
}

TEST_CASE("nobody else is blamed while a rank is falling silent") {
  auto roll = waiting_job();
  roll[1].silent_s = 299;
  CHECK(trouble_in(roll) == "none");
}

TEST_CASE("a host whose ranks fall silent a beat apart is named as lost") {
  auto roll = waiting_job();
  roll[2].silent_s = 300;
  roll[3].silent_s = 299.8;
  CHECK_THAT(trouble_in(roll), ContainsSubstring("rank 2 (node-b, pid 7731) and rank 3 (node-b, pid 7732) have not"));
  CHECK_THAT(trouble_in(roll), ContainsSubstring("No rank on node-b answers"));
}

TEST_CASE("a dead rank is named at once, and one that has left is not") {
  auto roll = waiting_job();
  for (Attendance& rank : roll) rank.idle_s = 0;
  roll[1].presence = Presence::left;
  CHECK(trouble_in(roll) == "none");
  roll[1].presence = Presence::dead;
  CHECK_THAT(trouble_in(roll), ContainsSubstring("rank 1 (node-a, pid 7730) has died"));
  roll[3] = {};
  CHECK_THAT(trouble_in(roll), ContainsSubstring("rank 3 never arrived"));
}

TEST_CASE("when all ranks wait, the odd one out is named, even if it is rank 0") {
  auto roll = waiting_job();
  CHECK_THAT(trouble_in(roll), ContainsSubstring("though no rank is missing"));
  roll[0].status.waits_in.assign("the evaluation");
  CHECK_THAT(trouble_in(roll),
             ContainsSubstring("rank 0 (node-a, pid 7729) entered a different collective: the evaluation"));
  CHECK_THAT(trouble_in(roll), ContainsSubstring("check the network"));
}

TEST_CASE("a message about a large job stays short") {
  std::vector<Attendance> roll(1000, waiting_job().front());
  roll[999].silent_s = 300;
  CHECK_THAT(trouble_in(roll), ContainsSubstring("Ranks 0, 1, 2, 3, 4, 5, 6, 7 and 991 more wait"));
}

}  // namespace
}  // namespace lockstep
