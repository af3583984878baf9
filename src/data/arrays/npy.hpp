#pragma once

#include "data/arrays/array.hpp"

namespace lockstep {

Array read_npy(const FileContent& file);

}  // namespace lockstep
