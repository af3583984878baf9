#include "lockstep/doctor/doctor.hpp"

#include "cli/commands.hpp"
#include "cli/cuda_plugin.hpp"
#include "cli/devices.hpp"
#include "cli/job.hpp"

namespace lockstep {
namespace {

// The findings say all that opening a device would.
class Silence final : public Listener {
 public:
  void publish(const RunEvent& /*event*/) override {}
};

ExitCode run_doctor(bool json) {
  constexpr double timeout_s = 60;  // Nothing here takes long, and someone is waiting.
  return run_job({.timeout_s = timeout_s}, [&](const Environment& environment) {
    World& world = environment.world;
    Silence silence;
    const auto open = [&] { return open_device(world, {.distributed = {.timeout_s = timeout_s}}, silence); };
    const Checkup checkup =
        examine_job(world, {.why_no_cuda = why_no_cuda, .cuda_libraries = cuda_libraries, .open = open});
    print_result(world, json ? to_json_text(checkup) : to_text(checkup));
    return checkup.has(Severity::error) ? ExitCode::bad_input : ExitCode::done;
  });
}

}  // namespace

Command doctor_command() {
  const auto json = std::make_shared<bool>();
  return {.name = "doctor",
          .summary = "Check this machine, or under a launcher all of the job's, and time an all-reduce",
          .arguments = {{"--json", "Print one JSON object", json.get()}},
          .examples = {"lockstep doctor", "lockstep-run --nproc-per-node 8 --hostfile hosts doctor"},
          .run = [json] { return run_doctor(*json); }};
}

}  // namespace lockstep
