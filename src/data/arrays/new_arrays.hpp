#pragma once

#include "lockstep/data/format.hpp"

namespace lockstep {

/// The `Format::keys_for` of arrays. "test.npz" stands for the members that training took from its own archive, or
/// for those that have the inputs' names.
Json keys_for_arrays(const NewSource& given);

}  // namespace lockstep
