#pragma once

#include <algorithm>
#include <string_view>

#include "lockstep/device/kernel.hpp"

namespace lockstep::cpu {

/// The back end's own precision if only products read output 0, since they would round it anyway. Else fp32.
inline Precision precision_for_readers(const KernelRequest& request) {
  const auto rounds = [](std::string_view op) { return op.starts_with("linear") || op.starts_with("attention"); };
  return !request.readers.empty() && std::ranges::all_of(request.readers, rounds) ? request.precision : Precision::fp32;
}

}  // namespace lockstep::cpu
