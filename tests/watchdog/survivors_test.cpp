#include "lockstep/watchdog/survivors.hpp"

#include "support/catch.hpp"

namespace lockstep {
namespace {

constexpr double timeout_s = 300;

// Three hosts of two ranks, in training.
std::vector<Attendance> training_job() {
  std::vector<Attendance> roll(6);
  for (int rank = 0; rank < 6; ++rank) {
    roll[rank] = {.presence = Presence::present, .status = {.host = rank / 2, .outlives_peers = true}};
  }
  return roll;
}

// Rank 5 is lost, and the first host's ranks have stopped after step 7.
std::vector<Attendance> stopped_job() {
  std::vector<Attendance> roll = training_job();
  roll[5].presence = Presence::dead;
  roll[0].status.digest = roll[1].status.digest = WeightsDigest{.step = 7, .hash = 1};
  return roll;
}

Comparison compared(const std::vector<Attendance>& roll) { return compare_survivors(roll, std::vector{5}, timeout_s); }

TEST_CASE("the first host saves only while all its ranks are in training and none is blamed") {
  auto roll = training_job();
  CHECK(first_host_can_save(roll, std::vector{2, 5}, timeout_s));
  CHECK_FALSE(first_host_can_save(roll, std::vector{1}, timeout_s));
  SECTION("one dies during the save") { roll[1].presence = Presence::dead; }
  SECTION("one falls silent") { roll[1].silent_s = timeout_s; }
  SECTION("one is done") { roll[0].status.outlives_peers = false; }
  SECTION("the save hangs") {
    for (Attendance& rank : roll) rank.idle_s = timeout_s;
  }
  CHECK_FALSE(first_host_can_save(roll, std::vector{5}, timeout_s));
}

TEST_CASE("the comparison waits for a whole host that still works, and for no other") {
  auto roll = stopped_job();
  CHECK_FALSE(compared(roll).is_complete);
  SECTION("it agrees") { roll[2].status.digest = roll[3].status.digest = roll[0].status.digest; }
  SECTION("it is cut off too") { roll[2].silent_s = roll[3].silent_s = 3; }
  SECTION("it hangs") { roll[2].idle_s = roll[3].idle_s = 3; }
  CHECK(compared(roll).is_complete);
  CHECK_FALSE(compared(roll).dissenter);
}

TEST_CASE("other weights are a dissent only after the same step") {
  auto roll = stopped_job();
  roll[2].status.digest = roll[3].status.digest = WeightsDigest{.step = 8, .hash = 2};
  CHECK(compared(roll).is_complete);
  CHECK_FALSE(compared(roll).dissenter);
  roll[3].status.digest = WeightsDigest{.step = 7, .hash = 2};
  CHECK(compared(roll).dissenter == 3);
}

}  // namespace
}  // namespace lockstep
