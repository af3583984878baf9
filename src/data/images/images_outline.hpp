#pragma once

#include "lockstep/data/outline.hpp"

namespace lockstep {

DataOutline outline_images(const OutlineRequest& request);

}  // namespace lockstep
