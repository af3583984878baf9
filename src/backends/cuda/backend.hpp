#pragma once

#include <memory>

#include "lockstep/device/backend.hpp"

namespace lockstep::cuda {

/// Makes the visible GPU number `device` this thread's. Only this thread may use the back end.
std::unique_ptr<Backend> make_backend(int device, const BackendOptions& options);

}  // namespace lockstep::cuda
