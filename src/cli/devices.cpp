#include "cli/devices.hpp"

#include <algorithm>

#include "cli/cuda_plugin.hpp"
#include "lockstep/backends/cpu/backend.hpp"
#include "lockstep/backends/cpu/places.hpp"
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

bool all_have_native_bf16(World& world) {
  const std::string mine = cpu::has_native_bf16() ? "bf16" : "";
  return std::ranges::none_of(world.all_gather(mine, "choosing the precision"), &std::string::empty);
}

Device open_chosen_device(World& world, const RunOptions& options, Listener& terminal) {
  const auto tell = [&](const Notice& notice) {
    if (world.is_leader()) terminal.publish(notice);
  };
  // Every GPU that the plugin runs on has bf16.
  BackendOptions backend{
      .tf32 = options.precision == PrecisionChoice::tf32,
      .bf16 = options.precision == PrecisionChoice::bf16 || options.precision == PrecisionChoice::automatic,
      .reproducible = options.train.reproducible};
  const CommunicatorOptions communicator{.timeout_s = options.distributed.timeout_s,
                                         .bf16_gradients = options.distributed.bf16_gradients};

  if (options.device == DeviceChoice::cuda) return open_cuda_device(world, backend, communicator);
  if (options.device == DeviceChoice::automatic) {
    const std::optional<std::string> reason = why_not_all_have_cuda(world);
    if (!reason) return open_cuda_device(world, backend, communicator);
    tell({.text = fmt::format("Using the CPU, since {}.", *reason)});
  }
  if (backend.tf32) tell({.text = "only GPUs have tf32, so this run computes in fp32", .warning = true});
  if (backend.bf16 && (options.device == DeviceChoice::reference || !all_have_native_bf16(world))) {
    backend.bf16 = options.precision == PrecisionChoice::bf16;
    if (backend.bf16) {
      tell({.text = "this device has no native bf16, so bf16 is emulated, which is slower than fp32. "
                    "\"precision\": \"auto\" takes bf16 only where it is native.",
            .warning = true});
    }
  }

  backend.threads = options.train.threads ? static_cast<int>(*options.train.threads) : threads_for_rank(world);
  return {.backend =
              options.device == DeviceChoice::reference ? reference::make_backend(backend) : cpu::make_backend(backend),
          .communicator = make_host_communicator(world, communicator)};
}

}  // namespace

Device open_device(World& world, const RunOptions& options, Listener& terminal) {
  Device device = open_chosen_device(world, options, terminal);
  device.reference = reference::make_backend({.bf16 = device.backend->precision() == Precision::bf16});
  return device;
}

void unpin_from_first_core() { cpu::spread_over_places(); }

}  // namespace lockstep
