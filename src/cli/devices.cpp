#include "cli/devices.hpp"

#include <algorithm>

#include "cli/cuda_plugin.hpp"
#include "lockstep/backends/cpu/backend.hpp"
#include "lockstep/backends/reference/backend.hpp"
#include "lockstep/comm/cores.hpp"
#include "lockstep/comm/join.hpp"

namespace lockstep {
namespace {

// All ranks must take the same kind of device, so one that has no GPU decides for all.
std::optional<std::string> why_not_all_have_cuda(World& world) {
  constexpr std::string_view purpose = "looking for a GPU";
  std::string mine;
  world.together(purpose, [&] { mine = why_no_cuda().value_or(""); });
  const std::vector<std::string> reasons = world.all_gather(mine, purpose);
  const auto lacking = std::ranges::find_if_not(reasons, &std::string::empty);
  if (lacking == reasons.end()) return std::nullopt;
  if (lacking == reasons.begin()) return *lacking;
  return fmt::format("on {}, {}", world.members()[lacking - reasons.begin()].host, *lacking);
}

}  // namespace

Device open_device(World& world, const RunOptions& options, Listener& terminal) {
  const auto tell = [&](const Notice& notice) {
    if (world.is_leader()) terminal.publish(notice);
  };
  BackendOptions backend{.tf32 = options.tf32, .reproducible = options.train.reproducible};
  const CommunicatorOptions communicator{.timeout_s = options.distributed.timeout_s,
                                         .bf16_gradients = options.distributed.bf16_gradients};

  if (options.device == DeviceChoice::cuda) return open_cuda_device(world, backend, communicator);
  if (options.device == DeviceChoice::automatic) {
    const std::optional<std::string> reason = why_not_all_have_cuda(world);
    if (!reason) return open_cuda_device(world, backend, communicator);
    tell({.text = fmt::format("Using the CPU, since {}.", *reason)});
  }
  if (options.tf32) tell({.text = "only GPUs have tf32, so this run computes in fp32", .warning = true});

  backend.threads = options.train.threads ? static_cast<int>(*options.train.threads) : threads_for_rank(world);
  return {.backend = options.device == DeviceChoice::reference ? reference::make_backend() : cpu::make_backend(backend),
          .communicator = make_host_communicator(world, communicator)};
}

}  // namespace lockstep
