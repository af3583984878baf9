#pragma once

#include <functional>
#include <memory>

#include "lockstep/data/sample_source.hpp"

namespace lockstep {

/// The same samples, with floats from 0 to 1 in place of inputs that are bytes, unless a field `stays_bytes`.
std::shared_ptr<const SampleSource> as_floats(std::shared_ptr<const SampleSource> source,
                                              const std::function<bool(size_t field)>& stays_bytes = {});

}  // namespace lockstep
