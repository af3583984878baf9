#pragma once

#include <memory>

#include "lockstep/data/sample_source.hpp"

namespace lockstep {

/// The same samples, with floats from 0 to 1 where their inputs are bytes.
std::shared_ptr<const SampleSource> as_floats(std::shared_ptr<const SampleSource> source);

}  // namespace lockstep
