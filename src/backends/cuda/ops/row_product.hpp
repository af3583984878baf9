#pragma once

#include <optional>

#include "lockstep/device/kernel.hpp"

namespace lockstep::cuda {

/// A linear layer in fp32 on one row, as for each token that is generated, if its weight [out, in] lies in 16 bits.
/// cuBLASLt would need a copy in fp32, and so move five times the bytes.
std::optional<Kernel> try_row_product(const KernelRequest& request);

}  // namespace lockstep::cuda
