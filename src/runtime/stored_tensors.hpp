#pragma once

// Between the device, which has a tensor as the graph does, and the host, which has it as files do.

#include <string>

#include "lockstep/comm/world.hpp"
#include "lockstep/model/parameter.hpp"
#include "runtime/step/device_queue.hpp"

namespace lockstep {

/// The tensor called `name`, or null. Fails if it is there with another type.
const HostTensor* find_tensor(std::span<const HostTensor> tensors, const std::string& name, const TensorType& type);

/// One of a parameter's moments, whose name has `suffix`.
HostTensor download(const DeviceQueue& queue, const Parameter& parameter, const float* from, const std::string& suffix);

/// The reverse, from its namesake among `tensors`. If there is none, it writes zeros and returns false.
bool upload(const DeviceQueue& queue, const Parameter& parameter, float* to, std::span<const HostTensor> tensors,
            const std::string& suffix);

/// A parameter's values, which are downloaded whenever they are read.
LazyTensor view_of(const DeviceQueue& queue, const Parameter& parameter, const std::byte* from);

/// The reverse, piece by piece. Refuses `weights` that lack the parameter, unless files may.
void upload_weight(const DeviceQueue& queue, const Parameter& parameter, std::byte* to, const StateDict& weights);

/// Collective: the same on every rank, from the leader's `weights`.
void broadcast_to_devices(World& world, const DeviceQueue& queue, const Parameter& parameter, std::byte* to,
                          const StateDict& weights);

}  // namespace lockstep
