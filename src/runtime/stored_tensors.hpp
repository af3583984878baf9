#pragma once

// Between the device, which has a tensor as the graph does, and the host, which has it as files do.

#include <string>

#include "lockstep/model/parameter.hpp"
#include "runtime/step/device_queue.hpp"

namespace lockstep {

/// The tensor called `name`, or null. Fails if it is there with another type.
const HostTensor* find_tensor(std::span<const HostTensor> tensors, const std::string& name, const TensorType& type);

/// A parameter's values or, with a `suffix` to its name, one of its moments.
HostTensor download(const DeviceQueue& queue, const Parameter& parameter, const float* from,
                    const std::string& suffix = "");

/// The reverse, from its namesake among `tensors`. If there is none, it writes zeros and returns false.
bool upload(const DeviceQueue& queue, const Parameter& parameter, float* to, std::span<const HostTensor> tensors,
            const std::string& suffix = "");

}  // namespace lockstep
