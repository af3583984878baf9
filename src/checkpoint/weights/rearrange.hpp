#pragma once

#include "lockstep/checkpoint/init_from.hpp"

namespace lockstep {

bool has_only_new_rows(const Places& places);

/// Puts the rows and columns of `given` in the order of `wanted`, which supplies new rows. Returns why that cannot be
/// done, or nothing. A tensor whose other sizes differ is left as it is.
std::string rearrange(HostTensor& given, const HostTensor& wanted, const Places& places);

}  // namespace lockstep
