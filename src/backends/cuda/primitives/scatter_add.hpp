#pragma once

#include "lockstep/device/primitive_plans.hpp"

namespace lockstep::cuda {

/// (entries, index) → the table, as `ops::ScatterAdd`. It starts from zeros, unless it accumulates.
Kernel scatter_add_kernel(const KernelRequest& request, const IndexShape& shape, bool accumulates);

}  // namespace lockstep::cuda
