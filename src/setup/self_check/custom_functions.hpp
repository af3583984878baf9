#pragma once

#include <vector>

#include "lockstep/core/events.hpp"
#include "lockstep/pt2/archive.hpp"

namespace lockstep::self_check {

/// For an archive without a sample. Export drops the backward of an `autograd.Function`, but mostly leaves traces of
/// its forward. Refuses one that is certain, and warns of one that is likely.
void check_for_custom_functions(const pt2::Archive& archive, std::vector<Notice>& notices);

}  // namespace lockstep::self_check
