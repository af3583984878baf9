#pragma once

#include <memory>

#include "lockstep/device/backend.hpp"

namespace lockstep::cpu {

/// oneDNN for matrix products and convolutions, and vector loops for the rest, on `options.threads` threads.
/// Its kernels take denormal numbers for 0.
std::unique_ptr<Backend> make_backend(const BackendOptions& options);

}  // namespace lockstep::cpu
