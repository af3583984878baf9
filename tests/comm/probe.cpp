// A stand-in for the trainer, with the faults that no config can cause. The tests in tests/jobs run it.
//
//   comm_probe SCENARIO TIMEOUT_S ODD_RANK
//   comm_probe launch --nproc-per-node N SCENARIO TIMEOUT_S ODD_RANK

#include <fcntl.h>
#include <unistd.h>

#include <cstdlib>
#include <ctime>
#include <map>

#include "comm/idle_stream.hpp"
#include "lockstep/comm/join.hpp"
#include "lockstep/core/files.hpp"
#include "lockstep/launch/launch.hpp"
#include "lockstep/system/clock.hpp"
#include "lockstep/system/say.hpp"

namespace lockstep {
namespace {

struct Scene {
  World& world;
  double timeout_s;
  bool is_odd;
};

[[noreturn]] void sleep_for_ever() {
  while (true) ::pause();
}

void outlast_timeout(const Scene& scene, const std::function<void()>& slice_of_work) {
  scene.world.together("the loading of the data", [&] {
    for (const Stopwatch watch; scene.is_odd && watch.seconds() < 1.25 * scene.timeout_s;) slice_of_work();
  });
}

void compute_slowly(const Scene& scene) {
  outlast_timeout(scene, [] {});
}

void read_slowly(const Scene& scene) {
  const File zeros("/dev/zero", O_RDONLY, ExitCode::bug);
  std::vector<std::byte> block(4096);
  outlast_timeout(scene, [&] {
    zeros.read(block);
    sleep_seconds(0.1);
  });
}

void block_while_loading(const Scene& scene) {
  const auto token = scene.world.on_abort([&](const Error&) { fmt::print("rank {} released\n", scene.world.rank()); });
  scene.world.set_step(7);
  scene.world.set_reassurance("Checkpoint step-00000005 is intact.");
  outlast_timeout(scene, sleep_for_ever);
}

void stall_with_stuck_release(const Scene& scene) {
  const auto token = scene.world.on_abort([](const Error&) { sleep_for_ever(); });
  const Waiting waiting(scene.world, "the all-reduce");
  sleep_for_ever();
}

void enter_another_collective(const Scene& scene) {
  scene.world.broadcast_text("text", scene.is_odd ? "the evaluation" : "the replica check");
}

void abort_job(const Scene& scene) {
  scene.world.broadcast_text("", "the meeting");
  // Each with words of its own, which no comparison of lines could merge.
  scene.world.abort({ExitCode::storage, fmt::format("the disk of rank {} is full", scene.world.rank())});
}

void fail_together(const Scene& scene) {
  scene.world.together("saving", [&] {
    if (scene.is_odd) fail(ExitCode::storage, "the disk is full");
  });
}

void print_lines(const Scene& scene) {
  fmt::print("output of rank {}\n", scene.world.rank());
  say_warning(fmt::format("from rank {}", scene.world.rank()));
  say_warning("from all");
}

// Prints the CPU time that a rank has used in a second of waiting.
void wait_for_sleeper(const Scene& scene) {
  const auto communicator = make_host_communicator(scene.world, {});
  const auto buffer = communicator->allocate(sizeof(double));
  const auto stream = std::make_unique<test::IdleStream>();
  const Collective reduction{.data = buffer->data(), .count = 1, .dtype = DType::f64, .name = "the all-reduce"};
  const std::clock_t before = std::clock();
  if (scene.is_odd) sleep_seconds(0.5);
  communicator->start_all_reduce(*stream, reduction);
  communicator->join(*stream);
  if (scene.is_odd) sleep_seconds(0.5);
  scene.world.broadcast_text("", "the meeting");
  fmt::print("{}\n", static_cast<double>(std::clock() - before) / CLOCKS_PER_SEC);
}

int play(const std::string& scenario, double timeout_s, const std::string& odd_rank) {
  const char* rank = std::getenv("OMPI_COMM_WORLD_RANK");
  const bool is_odd = odd_rank == (rank != nullptr ? rank : "0");
  if (is_odd && scenario == "never-arrive") sleep_for_ever();

  const std::map<std::string, void (*)(const Scene&)> scenarios{
      {"never-arrive", print_lines},       {"print", print_lines},
      {"compute-slowly", compute_slowly},  {"read-slowly", read_slowly},
      {"block", block_while_loading},      {"abort", abort_job},
      {"stall", stall_with_stuck_release}, {"other-collective", enter_another_collective},
      {"fail-together", fail_together},    {"wait", wait_for_sleeper}};
  const std::unique_ptr<World> world = join_world({.timeout_s = timeout_s});
  try {
    scenarios.at(scenario)({.world = *world, .timeout_s = timeout_s, .is_odd = is_odd});
    return 0;
  } catch (const SharedError& error) {
    // The others are at the exit long before the leader speaks.
    if (world->is_leader()) {
      sleep_seconds(0.2);
      say_error(error.what());
    }
    return static_cast<int>(error.code());
  }
}

}  // namespace
}  // namespace lockstep

int main(int argc, char** argv) try {
  const std::vector<std::string> words(argv, argv + argc);
  if (words.at(1) != "launch") return lockstep::play(words[1], std::stod(words.at(2)), words.at(3));
  return lockstep::launch({.command = {words[0], words.at(4), words.at(5), words.at(6)}, .ranks_per_host = words[3]});
} catch (const std::exception& error) {
  std::fputs(error.what(), stderr);
  return 1;
}
